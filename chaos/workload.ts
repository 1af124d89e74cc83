import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from './random.ts';
import { COLUMNS, RELAYED_TABLES } from './schema.ts';
import { connect, isPostgres, query, type Connection } from './sql.ts';
import { KEYS, Statements } from './statements.ts';

type Step = (connection: Connection, random: Random, statements: Statements) => Promise<void>;

/** What a bug in the workload would give. All else is a deadlock, a taken key or an outage. */
const MISTAKES = /^(42|22|0A)/;

/** Writers that go on through every outage. Only the journal knows which of their transactions committed. */
export class Workload {
  readonly counts = { commits: 0, rollbacks: 0, ddl: 0 };
  readonly #url: () => string;
  readonly #random: Random;
  readonly #relayed: boolean;
  #writers: Promise<void>[] = [];
  #running = false;
  #withDdl = false;
  #starts = 0;

  constructor(url: () => string, random: Random, relayed: boolean) {
    this.#url = url;
    this.#random = random;
    this.#relayed = relayed;
  }

  async seed(): Promise<void> {
    const statements = new Statements(this.#random, isPostgres(this.#url()));
    await query(this.#url(), ...Object.entries(KEYS).map(([table, count]) => statements.fill(table, count)));
  }

  start(withDdl: boolean = this.#withDdl): void {
    this.#running = true;
    this.#withDdl = withDdl;
    const writers: [Step, restMs: number][] = this.#relayed
      ? [40, 60, 80].map((restMs) => [this.#emit, restMs])
      : [
          [this.#write('items'), 30],
          [this.#write('items'), 60],
          [this.#write('tallies'), 300],
          [this.#writeScratch, 120],
          [this.#writeMany, 3000],
        ];
    if (withDdl && !this.#relayed) writers.push([this.#alter, 4000]);
    this.#writers = writers.map(([step, restMs]) => this.#repeat(step, restMs, this.#random.fork(`${this.#starts++}`)));
  }

  async stop(): Promise<void> {
    this.#running = false;
    await Promise.all(this.#writers);
  }

  async #repeat(step: Step, restMs: number, random: Random): Promise<void> {
    const statements = new Statements(random, isPostgres(this.#url()));
    let connection: Connection | undefined;
    for (let dueAt = 0; this.#running; await sleep(10)) {
      if (Date.now() < dueAt) continue;
      try {
        await step((connection ??= await connect(this.#url())), random, statements);
      } catch (error) {
        const { sqlState, code } = error as { sqlState?: string; code?: string };
        if (MISTAKES.test(sqlState ?? code ?? '')) throw error;
        await connection?.query('rollback').catch(() => (connection = void connection?.close()));
      }
      dueAt = Date.now() + random.int(0, 2 * restMs);
    }
    connection?.close();
  }

  /** Each group of statements stands or falls together. Some transactions stay open, so that later ones overtake them. */
  async #transact(connection: Connection, random: Random, groups: string[][]): Promise<void> {
    await connection.query('begin');
    for (const group of groups) {
      const undone = random.chance(8);
      for (const sql of undone ? ['savepoint s', ...group, 'rollback to savepoint s'] : group) {
        await connection.query(sql);
      }
    }
    if (random.chance(3)) await sleep(random.int(50, 400));
    const commits = random.chance(88);
    await connection.query(commits ? 'commit' : 'rollback');
    this.counts[commits ? 'commits' : 'rollbacks']++;
  }

  #write(table: keyof typeof KEYS): Step {
    return (connection, random, statements) =>
      this.#transact(
        connection,
        random,
        Array.from({ length: random.int(1, 4) }, () => [statements.small(table)]),
      );
  }

  readonly #writeMany: Step = (connection, random, statements) =>
    this.#transact(connection, random, [[statements.large()]]);

  /** A truncate fires no row trigger. This is the table's only writer, so it can note the rows itself. */
  readonly #writeScratch: Step = async (connection, random, statements) => {
    if (!this.#withDdl || !random.chance(3)) return this.#write('scratch')(connection, random, statements);
    await connection.query(`insert into journal (tbl, op, id) select 'scratch', 'truncate', id from scratch`);
    await connection.query('truncate table scratch');
    this.counts.ddl++;
    await connection.query(statements.fill('scratch', KEYS.scratch / 2, random.int(1, KEYS.scratch / 2)));
  };

  readonly #alter: Step = async (connection, random, statements) => {
    const added = async (): Promise<string[]> => {
      const [row] = await connection.query('select * from items limit 1');
      return Object.keys(row!).filter((column) => !COLUMNS.includes(column));
    };
    await sleep(random.int(0, 1000));
    await connection.query(statements.alter(await added()));
    this.counts.ddl++;
    for (const column of await added()) await connection.query(statements.setAdded(column));
  };

  /** Writes rows, and emits each as an event. */
  readonly #emit: Step = (connection, random, statements) => {
    const table = random.pick(Object.values(RELAYED_TABLES));
    const count = random.chance(2) ? 40 : random.int(1, 3);
    const first = random.int(1, 60);
    const groups = Array.from({ length: count }, (_, index) => {
      const row = statements.row(first + index);
      const emit = `box_${table}.emit('${table}', '${row.id}', '${table}.written', ${statements.literal(JSON.stringify(row))})`;
      return [statements.upsert(table, [row]), `${isPostgres(this.#url()) ? 'select' : 'call'} ${emit}`];
    });
    return this.#transact(connection, random, groups);
  };
}
