import { setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../../change/change.ts';
import { TailraceError } from '../../change/error.ts';
import type { Key } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import type { Chunk, Database, Lookup, Positions, Snapshot } from '../../change/source.ts';
import type { Table } from '../../change/table.ts';
import type { Query } from '../../clients/postgres-session.ts';
import { qualified } from '../../clients/postgres.ts';
import { BlockRange } from './block-ranges.ts';
import type { Attribute, Definition } from './definition.ts';
import { selectByKeys } from './key-lookup.ts';
import { writeMarker } from './markers.ts';
import { toPositions } from './position.ts';
import { cellText, Projection, WirePool } from './row-queries.ts';
import { isLayoutFault, selectFrom, selectRows } from './select.ts';
import { shortXid, XidSnapshot, type Visibility } from './visibility.ts';

interface Parts {
  readonly url: string;
  readonly query: Query;
  readonly signal: AbortSignal;
  readonly visibility: Visibility;
  liveDefinition(table: Table): { definition: Definition | undefined; outdated: boolean };
  refresh(): Promise<void>;
}

const NO_SNAPSHOT: Snapshot = {
  rows: (async function* () {})(),
  outdated: true,
  includes: () => false,
  close: async () => {},
};

export class PostgresDatabase implements Database {
  readonly #parts: Parts;
  readonly #pool: WirePool;
  readonly #pastHorizon = new WeakSet<Definition>();
  /** Every transaction below this xid has ended. */
  #oldestRunning = 0n;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#pool = new WirePool(parts.url);
  }

  async head(): Promise<Positions> {
    return toPositions({ lsn: (await writeMarker(this.#parts.query, 'head')).lsn });
  }

  awaitVisible(changes?: readonly Change[]): Promise<void> {
    const transactions = changes && [...new Set(changes.map((change) => change.transaction))];
    return this.#parts.visibility.awaitVisible(transactions?.map(({ id }) => Number(id)));
  }

  readChunk(table: Table, cursor: string | undefined, bytes: number): Promise<Chunk> {
    return this.#withLive(table, async (definition, outdated) => {
      if (!definition || outdated) return { rows: [], outdated: true, next: cursor, progress: 0 };
      await this.#awaitEarlierWriters(definition);
      const range = BlockRange.at(definition, cursor, bytes);
      if (!range) return { rows: [], outdated, next: undefined, progress: 1 };
      const result = await selectRows(this.#pool, { table, definition, ...range.query(), bytes });
      return { outdated, ...range.advance(result) };
    });
  }

  lookUp(table: Table, keys: readonly Key[], bytes: number): Promise<Lookup> {
    return this.#withLive(table, async (definition, outdated) => {
      const columns = table.key.map((at) =>
        definition?.columns.find(({ number }) => String(number) === table.columns[at]!.id),
      );
      if (!definition || columns.includes(undefined)) return { rows: [], outdated: true, count: keys.length };
      const lookup = { table, definition, columns: columns as Attribute[], bytes };
      const { rows, cutAfter } = await selectByKeys(this.#pool, this.#parts.query, lookup, keys);
      return { rows, outdated, count: cutAfter === undefined ? keys.length : Number(cutAfter) };
    });
  }

  async snapshot(table: Table): Promise<Snapshot> {
    await this.awaitVisible();
    await this.#parts.refresh();
    const { definition, outdated } = this.#parts.liveDefinition(table);
    if (!definition || outdated) return NO_SNAPSHOT;
    await this.#awaitEarlierWriters(definition);

    // LOCK takes no snapshot. One that is older than a rewrite would see an empty table.
    const wire = await this.#pool.take();
    const close = (): Promise<void> => wire.close().finally(() => this.#pool.give(wire));
    let seen!: XidSnapshot;
    try {
      await wire.query(
        `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; LOCK TABLE ${selectFrom(definition)} IN ACCESS SHARE MODE;
         SELECT pg_current_snapshot()`,
        (bytes, at) => (seen = new XidSnapshot(cellText(bytes, at))),
      );
    } catch (error) {
      if (!isLayoutFault(error)) throw error;
    }
    await this.#parts.refresh();
    if (wire.failed || this.#parts.liveDefinition(table).outdated) return close().then(() => NO_SNAPSHOT);

    const projection = new Projection(table, definition);
    async function* readAll(): AsyncGenerator<Row[]> {
      const rows: Row[] = [];
      const sql = `SELECT ${projection.columns} NULL FROM ${selectFrom(definition!)} t`;
      for await (const _ of wire.replies(sql, (bytes, at) => rows.push(projection.read(bytes, at))))
        yield rows.splice(0);
      yield rows;
    }
    return { rows: readAll(), outdated: false, includes: (change) => seen.sees(Number(change.transaction.id)), close };
  }

  close(): void {
    this.#pool.close();
  }

  /** Tries again as long as DDL gets in between the catalog and the query. */
  async #withLive<T>(
    table: Table,
    read: (definition: Definition | undefined, outdated: boolean) => Promise<T>,
  ): Promise<T> {
    for (let tries = 1; ; tries++) {
      const { definition, outdated } = this.#parts.liveDefinition(table);
      try {
        return await read(definition, outdated);
      } catch (cause) {
        if (!isLayoutFault(cause)) throw cause;
        if (tries === 10) throw new TailraceError('unavailable', `${qualified(table)} keeps changing.`, { cause });
        await this.#parts.refresh();
      }
    }
  }

  /** What a transaction wrote before its table was published is in no stream, and in no copy until it commits. */
  async #awaitEarlierWriters(definition: Definition): Promise<void> {
    const horizon = BigInt(definition.horizon!);
    if (horizon <= this.#oldestRunning || this.#pastHorizon.has(definition)) return;
    // As a rule, this one answer settles it for all tables.
    const [oldest] = await this.#parts.query<{ xid: string }>(
      'SELECT pg_snapshot_xmin(pg_current_snapshot())::text AS xid',
    );
    this.#oldestRunning = BigInt(oldest!.xid);
    if (horizon <= this.#oldestRunning) return;
    const relations = [definition.oid, ...definition.leaves.map((leaf) => leaf.oid)];
    for (;;) {
      const writers = await this.#parts.query(
        `WITH locks AS (SELECT * FROM pg_locks)
         SELECT FROM locks writing JOIN locks own USING (virtualtransaction)
         WHERE writing.relation = ANY ($1) AND writing.mode = 'RowExclusiveLock'
           AND writing.database = (SELECT oid FROM pg_database WHERE datname = current_database())
           AND own.locktype = 'transactionid' AND own.mode = 'ExclusiveLock'
           AND pg_snapshot_xmax(pg_current_snapshot())::text::int8 - $2::int8 < 2 ^ 31
           AND age(own.transactionid) > age($3::xid)`,
        [relations, definition.horizon, shortXid(definition.horizon!)],
      );
      if (writers.length === 0) break;
      await sleep(100, undefined, { signal: this.#parts.signal });
    }
    this.#pastHorizon.add(definition);
  }
}
