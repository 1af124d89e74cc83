import { TailraceError } from '../../change/error.ts';

/** One transaction's id. `source` is MySQL's `uuid` or `uuid:tag`, or MariaDB's `domain-server`. */
export interface Gtid {
  readonly source: string;
  readonly number: number;
  readonly text: string;
}

export interface GtidSet {
  add(gtid: Gtid): void;
  has(gtid: Gtid): boolean;
  contains(other: this): boolean;
  /** As the server prints it. */
  toString(): string;
}

const isMariadb = (text: string): boolean => /^\d+-\d+-\d+(,|$)/.test(text.trim());

export function parseGtid(text: string): Gtid {
  const cut = text.lastIndexOf(isMariadb(text) ? '-' : ':');
  return { source: text.slice(0, cut), number: exact(text.slice(cut + 1)), text };
}

export function parseGtidSet(dialect: string, text: string): GtidSet {
  const parts = text.split(',').flatMap((part) => part.trim().toLowerCase() || []);
  return dialect === 'mariadb' ? new MariadbGtidSet(parts) : new MysqlGtidSet(parts);
}

/** MySQL lists `gtid_owned` as `uuid:7#thread:8#thread`. */
export function parseOwned(text: string): Gtid[] {
  return text.split(',').flatMap((entry) => {
    const [source, ...items] = entry.trim().split(/:(?=\d)/);
    return items.map((item) => parseGtid(`${source}:${Number.parseInt(item)}`));
  });
}

export function isGtidSet(dialect: string, text: string): boolean {
  const part = dialect === 'mariadb' ? /^\d+-\d+-\d+$/ : /^[\da-f-]{36}((:[a-z_]\w*)?(:\d+(-\d+)?)+)+$/i;
  return text.split(',').every((each) => part.test(each.trim()));
}

export function exact(digits: string | number): number {
  if (Number.isSafeInteger(Number(digits))) return Number(digits);
  throw new TailraceError('limit', `A GTID has the number ${digits}, which is not a whole number below 2^53.`);
}

/** For each source, the ranges of its numbers: sorted, apart, and with both ends included. */
export class MysqlGtidSet implements GtidSet {
  readonly #ranges: Map<string, [number, number][]> = new Map();

  constructor(parts: readonly string[]) {
    for (const part of parts) {
      const [uuid, ...items] = part.split(':') as [string, ...string[]];
      let source = uuid;
      for (const item of items) {
        const [first, last = first] = item.split('-') as [string, string?];
        if (/^\d/.test(item)) this.#addRange(source, exact(first), exact(last));
        else source = `${uuid}:${item}`;
      }
    }
  }

  add({ source, number }: Gtid): void {
    const last = this.#ranges.get(source)?.at(-1);
    if (last && last[1] + 1 === number) last[1] = number;
    else this.#addRange(source, number, number);
  }

  has({ source, number }: Gtid): boolean {
    return this.#covers(source, number, number);
  }

  contains(other: MysqlGtidSet): boolean {
    return [...other.#ranges].every(([source, ranges]) => ranges.every((range) => this.#covers(source, ...range)));
  }

  toString(): string {
    const print = ([first, last]: [number, number]): string => (first === last ? `${first}` : `${first}-${last}`);
    return Array.from(this.#ranges, ([source, ranges]) => [source, ...ranges.map(print)].join(':')).join(',');
  }

  /** As COM_BINLOG_DUMP_GTID takes it. Only a set with tags uses their format, which servers before 8.3 do not know. */
  encode(): Buffer {
    const uint64 = (value: number | bigint): Buffer => {
      const bytes = Buffer.alloc(8);
      bytes.writeBigUInt64LE(BigInt(value));
      return bytes;
    };
    const isTagged = [...this.#ranges.keys()].some((source) => source.includes(':'));
    const count = BigInt(this.#ranges.size);
    const parts = [uint64(isTagged ? (1n << 56n) | (count << 8n) | 1n : count)];
    for (const [source, ranges] of this.#ranges) {
      const [uuid, tag = ''] = source.split(':') as [string, string?];
      parts.push(Buffer.from(uuid.replaceAll('-', ''), 'hex'));
      if (isTagged) parts.push(Buffer.of(tag.length << 1), Buffer.from(tag));
      parts.push(uint64(ranges.length));
      for (const [first, last] of ranges) parts.push(uint64(first), uint64(last + 1));
    }
    return Buffer.concat(parts);
  }

  #covers(source: string, first: number, last: number): boolean {
    return this.#ranges.get(source)?.some((range) => range[0] <= first && last <= range[1]) ?? false;
  }

  #addRange(source: string, first: number, last: number): void {
    const ranges = this.#ranges.get(source) ?? [];
    const from = ranges.findLastIndex((range) => range[1] < first - 1) + 1;
    const touching = ranges.slice(from).filter((range) => range[0] <= last + 1);
    const merged: [number, number] = [
      Math.min(first, touching[0]?.[0] ?? first),
      Math.max(last, touching.at(-1)?.[1] ?? last),
    ];
    ranges.splice(from, touching.length, merged);
    this.#ranges.set(source, ranges);
  }
}

/** The last transaction of each replication domain. */
class MariadbGtidSet implements GtidSet {
  readonly #last: Map<number, Gtid> = new Map();

  constructor(parts: readonly string[]) {
    for (const part of parts) this.add(parseGtid(part));
  }

  add(gtid: Gtid): void {
    this.#last.set(Number.parseInt(gtid.source), gtid);
  }

  has({ source, number }: Gtid): boolean {
    return number <= (this.#last.get(Number.parseInt(source))?.number ?? 0);
  }

  contains(other: MariadbGtidSet): boolean {
    return [...other.#last.values()].every((gtid) => this.has(gtid));
  }

  toString(): string {
    return Array.from(this.#last.values(), (gtid) => gtid.text).join(',');
  }
}
