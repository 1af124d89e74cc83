import { hasCode, TailraceError } from '../../../change/error.ts';
import { parseGtidSet, type GtidSet } from '../gtids.ts';
import { completed, isInHistory, type Position, type Prepared } from '../position.ts';
import type { Server } from '../server.ts';
import { Dump } from './dump.ts';
import { timeOf } from './event.ts';
import type { Group } from './group.ts';
import { isBefore, type Place } from './place.ts';

/** Prepared XA transactions past these limits are read from the server again when they commit. */
const HELD_TRANSACTIONS = 1024;
const HELD_BYTES = 16 << 10;
const WAITS_PER_CHECK = 8;

/** The binlog from a position on, and how far it has been read. */
export class Log {
  readonly #server: Server;
  readonly #dump: Dump;
  readonly #from: Position;
  /** All groups but the last, which is added when the next one begins. */
  readonly #before: GtidSet;
  readonly #prepared: Map<string, Prepared>;
  readonly #held: Map<string, Group> = new Map();
  #idleWaits: number = 0;
  #first: Group | undefined;
  #last: Group | undefined;

  /** Throws `gap` unless the server has all that follows `from`, in the same history. */
  static async open(server: Server, from: Position): Promise<Log> {
    const gap = await gapAfter(server, from);
    if (gap) throw gap;
    const again = from.last && (await readAgain(server, from.dialect, from.last));
    if (again && !(await isSame(server, again.group, from.last!.time))) {
      again.group.spool.discard();
      again.dump.close();
      throw otherHistory();
    }
    const isPast = (place: Place): boolean => from.began !== undefined && isBefore(place, from.began);
    const log = new Log(server, again?.dump ?? (await Dump.open(server, completed(from), isPast)), from);
    try {
      if (!again) log.#first = await log.#dump.accepted();
      else if (from.last!.rows === undefined) again.group.spool.discard();
      else log.#first = again.group;
      return log;
    } catch (error) {
      log.close();
      throw error;
    }
  }

  private constructor(server: Server, dump: Dump, from: Position) {
    this.#server = server;
    this.#dump = dump;
    this.#from = from;
    this.#before = completed(from);
    this.#prepared = new Map(Object.entries(from.prepared ?? {}));
  }

  /** The next group, if it has arrived. From here on, `position` is at its end or inside it. */
  next(): Group | undefined {
    const group = this.#first ?? this.#dump.next();
    if (!group) return undefined;
    this.#first = undefined;
    this.#idleWaits = 0;
    if (this.#last) {
      this.#before.add(this.#last.gtid);
      if (this.#last.concludesXa) this.#forget(this.#last.xid);
      this.#last.spool.discard();
    }
    this.#last = group;
    if (group.outcome === 'prepare') {
      this.#prepared.set(group.xid, { gtid: group.gtid.text, before: this.#before.toString() });
      if (this.#held.size < HELD_TRANSACTIONS && group.spool.size <= HELD_BYTES) {
        group.spool.compact();
        this.#held.set(group.xid, group);
      }
    }
    return group;
  }

  get isBehind(): boolean {
    return this.#dump.isBehind;
  }

  async wait(milliseconds?: number): Promise<void> {
    await this.#dump.wait(milliseconds);
    // An import that sets gtid_purged opens a gap without a word to the dump. The next start deals with it.
    if (this.isBehind || ++this.#idleWaits % WAITS_PER_CHECK !== 0) return;
    const gap = await gapAfter(this.#server, this.position());
    if (gap) throw new TailraceError('unavailable', gap.message);
  }

  /** How many rows of this group an earlier run has sent. */
  sentRows(group: Group): number {
    const { last } = this.#from;
    return last?.rows !== undefined && last.gtid === group.gtid.text ? last.rows : 0;
  }

  /** The first phase of an XA transaction, unless it came before the start or has been purged. */
  async preparation(xid: string): Promise<Group | undefined> {
    const prepared = this.#prepared.get(xid);
    if (!prepared || this.#held.has(xid)) return this.#held.get(xid);
    const again = await readAgain(this.#server, this.#from.dialect, prepared);
    again?.dump.close();
    if (again) this.#held.set(xid, again.group);
    return again?.group;
  }

  /** After the last group, or after that many of its rows. */
  position(rows?: number): Position {
    const group = this.#last;
    if (!group) return this.#from;
    const { dialect } = this.#from;
    const before = this.#before.toString();
    const gtids = parseGtidSet(dialect, before);
    const prepared = new Map(this.#prepared);
    if (rows === undefined) {
      gtids.add(group.gtid);
      if (group.concludesXa) prepared.delete(group.xid);
    }
    return {
      v: 1,
      dialect,
      gtids: gtids.toString(),
      last: { gtid: group.gtid.text, time: group.time, before, rows },
      prepared: prepared.size > 0 ? Object.fromEntries(prepared) : undefined,
    };
  }

  close(): void {
    for (const group of [this.#first, this.#last, ...this.#held.values()]) group?.spool.discard();
    this.#dump.close();
  }

  #forget(xid: string): void {
    this.#held.get(xid)?.spool.discard();
    this.#held.delete(xid);
    this.#prepared.delete(xid);
  }
}

/** Reads a transaction once more. It may have been purged, and another server may have logged others first. */
async function readAgain(
  server: Server,
  dialect: string,
  { gtid, before }: Prepared,
): Promise<{ dump: Dump; group: Group } | undefined> {
  const dump = await Dump.open(server, parseGtidSet(dialect, before), () => true);
  try {
    const group = await dump.first();
    if (group?.gtid.text === gtid) return { dump, group };
    group?.spool.discard();
  } catch (error) {
    dump.close();
    if (!hasCode(error, 'gap')) throw error;
  }
  dump.close();
  return undefined;
}

/**
 * Whether this is the transaction that was read at `time`, and not another with its GTID. MySQL's replicas keep the
 * commit time. MariaDB's put that of the last statement in its place, so only the first server knows the latest one.
 */
async function isSame(server: Server, group: Group, time: number): Promise<boolean> {
  if (group.time === time || (await server.facts()).dialect === 'mysql') return group.time === time;
  const [first] = group.events();
  const isOrigin = group.gtid.source.endsWith(`-${await server.value('SELECT @@server_id')}`);
  return first !== undefined && timeOf(first) <= time && !(isOrigin && group.time < time);
}

async function gapAfter(server: Server, position: Position): Promise<TailraceError | undefined> {
  const { dialect } = await server.facts();
  if (!(await isInHistory(server, position))) return otherHistory();
  if (dialect === 'mariadb' || completed(position).contains(await server.gtids('gtid_purged'))) return undefined;
  return new TailraceError('gap', 'MySQL has purged binlogs that hold changes since the checkpoint.');
}

function otherHistory(): TailraceError {
  return new TailraceError(
    'gap',
    'The checkpoint has transactions that this server lacks: it was reset or restored, or is another server.',
  );
}
