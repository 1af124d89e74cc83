import type pg from 'pg';
import type { Change } from '../../change/change.ts';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { Claim, Records, Target } from '../../change/sink.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { destroy, postgresError, sqlState } from '../../clients/postgres.ts';
import { ByteWriter } from '../../formats/byte-writer.ts';
import { batchStatements, halves } from './batch.ts';
import { ensureBookkeeping, FENCED, openSession } from './bookkeeping.ts';
import { tamperedWith } from './catalog.ts';
import { exchange, type Statement } from './exchange.ts';
import { impossibleDates } from './mysql-values.ts';
import type { Settings } from './options.ts';
import { takeLanes } from './ownership.ts';
import { prepareTable } from './prepare.ts';
import { readBack } from './read-back.ts';
import { commitRejection, isRowFault, park, rejection } from './rejection.ts';
import { saveRecords } from './store.ts';
import type { TableWriter } from './table-writer.ts';

/** A table, schema, column, function or key index is gone. The next claim puts it back. */
const VANISHED = /^(42P01|3F000|42703|42883|42P10)$/;
const COMMIT: Statement = { sql: 'COMMIT' };
const NO_TRANSACTION = '25P01';
const UNIQUE_VIOLATION = '23505';
const CHECK_TABLES_EVERY_MS = 1000;
/** How many writes avoid COPY after one found a key taken, as all do when a table is copied again. */
const WARY_WRITES = 50;
/** A new table takes several locks, of which a server has a few thousand. An empty one may be committed early. */
const TABLES_PER_TRANSACTION = 100;

export async function claimReplica(settings: Settings, lanes: readonly string[]): Promise<Claim> {
  const client = await openSession(settings.url);
  try {
    await ensureBookkeeping(client, settings.flow);
    return new ReplicaClaim(client, settings, await takeLanes(client, settings.flow, lanes));
  } catch (error) {
    destroy(client);
    throw postgresError(error, settings.url);
  }
}

/** One connection, on which each transaction holds some writes and the checkpoint after them. */
class ReplicaClaim implements Claim {
  readonly atomic: boolean = true;
  /** Later writes are encoded while the server applies the first. */
  readonly concurrency: number = 3;
  readonly #client: pg.Client;
  readonly #settings: Settings;
  readonly #holdLanes: Statement;
  readonly #writers = new Map<string, TableWriter>();
  readonly #spareBuffers: ByteWriter[] = [];
  readonly #released = new AbortController();
  /** Once it has failed, so does every later step. */
  #lastStep: Promise<unknown> = Promise.resolve();
  /** The last step, if it is a write that has not started. */
  #waitingWrite: { readonly written: Promise<void>; readonly ending: Statement[] } | undefined;
  #inTransaction = false;
  /** How many tables the open transaction has created, if it has done nothing else. */
  #created = 0;
  #waryWrites = 0;
  #tablesCheckedAt = performance.now();

  constructor(client: pg.Client, settings: Settings, holdLanes: Statement) {
    this.#client = client;
    this.#settings = settings;
    this.#holdLanes = holdLanes;
  }

  prepare(table: Table, previous: Table | undefined): Promise<Target> {
    return this.#step(async () => {
      if (!this.#inTransaction) await this.#send([]);
      const { target, writer, isNew } = await prepareTable(this.#client, this.#settings, table, previous);
      this.#writers.set(qualifiedName(table), writer);
      this.#created = isNew ? this.#created + 1 : -Infinity;
      if (this.#created >= TABLES_PER_TRANSACTION) await this.#send([COMMIT]);
      return target;
    });
  }

  write(changes: readonly Change[]): Promise<void> {
    const out = this.#spareBuffers.pop() ?? new ByteWriter();
    const statements = this.#statements(changes, this.#waryWrites-- <= 0, out);
    const ending: Statement[] = [];
    const written = this.#step(async () => {
      if (this.#waitingWrite?.ending === ending) this.#waitingWrite = undefined;
      const fault = await this.#attempt(statements, ending);
      out.clear();
      this.#spareBuffers.push(out);
      if (!fault) return;
      if (sqlState(fault) === UNIQUE_VIOLATION) this.#waryWrites = WARY_WRITES;
      await this.#writeCarefully(changes);
      await this.#send(ending);
    });
    this.#waitingWrite = { written, ending };
    return written;
  }

  /** Where it can, a save shares the round trip of the write before it. */
  save(records: Records): Promise<void> {
    if (performance.now() - this.#tablesCheckedAt > CHECK_TABLES_EVERY_MS) this.settle().catch(() => {});
    const ending = [...saveRecords(this.#settings.flow, records), COMMIT];
    const write = this.#waitingWrite;
    this.#waitingWrite = undefined;
    write?.ending.push(...ending);
    return write?.written ?? this.#step(() => this.#send(ending));
  }

  settle(): Promise<void> {
    this.#tablesCheckedAt = performance.now();
    return this.#step(() => this.#checkTables());
  }

  async *readBack(table: Table): AsyncIterable<readonly Change[]> {
    try {
      const { name } = this.#writer(table);
      yield* readBack(this.#settings.url, name, table, this.#released.signal);
    } catch (error) {
      throw this.#failure(error);
    }
  }

  release(): Promise<void> {
    this.#released.abort();
    destroy(this.#client);
    return Promise.resolve();
  }

  #statements(changes: readonly Change[], expectNew: boolean, out: ByteWriter): Statement[] {
    return batchStatements(changes, (table) => this.#writer(table), expectNew, out);
  }

  #writer(table: Table): TableWriter {
    return this.#writers.get(qualifiedName(table))!;
  }

  /**
   * Halves what fails until it goes in. Merging reorders changes, which a unique index or a foreign key of the user's
   * may not bear; single changes in the source's order pass if the source had the same constraint.
   */
  async #writeCarefully(changes: readonly Change[]): Promise<void> {
    const fault = await this.#attempt(this.#statements(changes, false, new ByteWriter()));
    if (!fault) return;
    const parts = halves(changes);
    if (parts) {
      for (const part of parts) await this.#writeCarefully(part);
      return;
    }
    const change = changes[0]!;
    const widening = impossibleDates(change).flatMap((column) => this.#writer(change.table).widenToText(column));
    if (widening.length > 0) {
      this.#settings.log.warn(
        { table: qualifiedName(change.table) },
        'A column became text, to hold an impossible date.',
      );
      await this.#send(widening);
      return this.#writeCarefully(changes);
    }
    // Going on without a truncate would leave every old row in place.
    if (this.#settings.on_reject === 'stop' || change.op === 'truncate') throw rejection(change, fault);
    await this.#send([park(this.#settings.flow, change, fault)]);
    this.#settings.log.warn({}, `${rejection(change, fault).message}. It is now in tailrace.parked_changes.`);
  }

  /** Returns the error, and undoes the statements, if the rows are to blame. */
  async #attempt(statements: readonly Statement[], ending: readonly Statement[] = []): Promise<unknown> {
    try {
      return await this.#send([{ sql: 'SAVEPOINT rows' }, ...statements, { sql: 'RELEASE rows' }, ...ending]);
    } catch (fault) {
      if (!isRowFault(fault)) throw fault;
      await this.#client.query('ROLLBACK TO rows; RELEASE rows').catch((error: unknown) => {
        // A deferred constraint has failed the commit itself.
        throw sqlState(error) === NO_TRANSACTION ? fault : error;
      });
      return fault;
    }
  }

  async #checkTables(): Promise<void> {
    const names = [...this.#writers.values()].map(({ name }) => name);
    const [changed] = await tamperedWith(this.#client, names);
    if (changed)
      throw new TailraceError('unavailable', `${changed} was dropped, replaced, truncated or altered in the replica.`);
  }

  async #send(statements: readonly Statement[]): Promise<void> {
    const opening = this.#inTransaction ? [] : [{ sql: 'BEGIN' }, this.#holdLanes];
    this.#inTransaction = true;
    if (statements.length > 0) this.#created = -Infinity;
    await exchange(this.#client, [...opening, ...statements]);
    if (statements.at(-1) === COMMIT) [this.#inTransaction, this.#created] = [false, 0];
  }

  #step<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#waitingWrite = undefined;
    const result = this.#lastStep.then(work).catch((error: unknown) => {
      throw this.#failure(error);
    });
    this.#lastStep = result;
    return result;
  }

  #failure(cause: unknown): TailraceError {
    if (cause instanceof TailraceError) return cause;
    const state = sqlState(cause) ?? '';
    if (state === FENCED) return new TailraceError('fenced', 'A newer owner has taken over the replica.', { cause });
    if (isRowFault(cause)) return commitRejection(cause);
    if (!VANISHED.test(state)) return postgresError(cause, this.#settings.url);
    return new TailraceError('unavailable', `The replica changed under Tailrace: ${messageOf(cause)}`, { cause });
  }
}
