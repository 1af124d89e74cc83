import { TailraceError } from '../../change/error.ts';
import type { CheckpointStore, Records } from '../../change/sink.ts';
import { epochOf, Versions } from '../../change/version.ts';
import { identifier, isMissing, literal, type ClickHouse } from './client.ts';
import { DURABLE, VERSION } from './names.ts';

const FORMAT = 1;

interface Owner {
  readonly lane: string;
  readonly version: string;
  readonly format: number;
  /** Empty unless it is altering a table. */
  readonly holds: string;
}

/** The checkpoint's records, and who owns each lane. Of the rows for one name, the highest version stands. */
export class WarehouseStore implements CheckpointStore {
  readonly #client: ClickHouse;
  readonly #flow: string;
  readonly #table: string;

  constructor(client: ClickHouse, flow: string) {
    this.#client = client;
    this.#flow = flow;
    this.#table = client.table('tailrace_checkpoints');
  }

  async read(prefix: string): Promise<Map<string, string>> {
    try {
      const rows = await this.#client.select<{ name: string; value: string }>(
        `SELECT name, value FROM ${this.#of('record')} AND startsWith(name, ${literal(prefix)}) AND removed = 0`,
      );
      return new Map(rows.map(({ name, value }) => [name, value]));
    } catch (error) {
      if (isMissing(error)) return new Map();
      throw error;
    }
  }

  /** Takes the highest version so far: among equals the later row stands, and the owner's next is still above it. */
  async write(records: Records): Promise<void> {
    await this.#create();
    await this.put('record', records, await this.#highest('version', this.#mine));
  }

  async put(kind: 'record' | 'owner', records: Records, version: string): Promise<void> {
    const rows = Object.entries(records).map(([name, value]) =>
      JSON.stringify([this.#flow, kind, name, value ?? '', version, value === null ? 1 : 0]),
    );
    if (rows.length === 0) return;
    await this.#client.insert(`INSERT INTO ${this.#table} FORMAT JSONCompactEachRow\n${rows.join('\n')}\n`);
  }

  /** Returns an epoch above every version that this flow has written. */
  async raiseEpoch(lanes: readonly string[]): Promise<number> {
    await this.#create();
    const owners = await this.owners();
    if (owners.some(({ format }) => format > FORMAT)) {
      throw new TailraceError('setup', `The warehouse's checkpoint was written by a newer release of Tailrace.`, {
        remedy: 'Upgrade Tailrace.',
      });
    }
    const versions = [await this.#highest('version', this.#mine)];
    if (owners.length === 0) {
      const tables = await this.#client.select<{ table: string }>(
        `SELECT table FROM system.columns WHERE database = ${literal(this.#client.database)} AND name = '${VERSION}'`,
      );
      for (const { table } of tables) versions.push(await this.#highest(VERSION, this.#client.table(table)));
    }
    const epoch = Math.max(...versions.map(epochOf)) + 1;
    await this.putOwner(lanes, new Versions(epoch).next());
    return epoch;
  }

  /** `holds` is the table that the owner is altering. */
  putOwner(lanes: readonly string[], version: string, holds?: string): Promise<void> {
    const value = holds === undefined ? `${FORMAT}` : `${FORMAT} ${holds}`;
    return this.put('owner', Object.fromEntries(lanes.map((lane) => [lane, value])), version);
  }

  /** By lane. */
  async owners(): Promise<Owner[]> {
    const rows = await this.#client.select<{ name: string; value: string; version: string }>(
      `SELECT name, value, version FROM ${this.#of('owner')} ORDER BY name`,
    );
    return rows.map(({ name, value, version }) => {
      const [format, ...holds] = value.split(' ');
      return { lane: name, version, format: Number(format), holds: holds.join(' ') };
    });
  }

  get #mine(): string {
    return `${this.#table} FINAL WHERE flow = ${literal(this.#flow)}`;
  }

  #of(kind: string): string {
    return `${this.#mine} AND kind = '${kind}'`;
  }

  async #highest(column: string, from: string): Promise<string> {
    const [row] = await this.#client.select<{ highest: string }>(`SELECT max(${column}) AS highest FROM ${from}`);
    return row?.highest ?? '0';
  }

  async #create(): Promise<void> {
    const { database } = this.#client;
    const known = await this.#client.select(`SELECT name FROM system.databases WHERE name = ${literal(database)}`);
    if (known.length === 0) await this.#client.run(`CREATE DATABASE IF NOT EXISTS ${identifier(database)}`);
    await this.#client.run(`
      CREATE TABLE IF NOT EXISTS ${this.#table} (flow String, kind String, name String, value String, version UInt64, removed UInt8)
      ENGINE = ReplacingMergeTree(version) ORDER BY (flow, kind, name) ${DURABLE}`);
  }
}
