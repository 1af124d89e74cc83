import { JOURNALED_TABLES } from '../schema.ts';
import { query, type Row } from '../sql.ts';
import { asRow } from './rows.ts';

/** One state of one key. */
export interface Version {
  readonly seq: number;
  /** Absent after a delete. */
  readonly row: Row | undefined;
  /** It came about with no row event, so no sink need pass through it. */
  readonly silent: boolean;
}

/** What the source went through in one round. */
export interface Truth {
  /** By table, the rows at the round's end. */
  readonly rows: Record<string, Row[]>;
  /** By table and key, the state at the round's start and each one since. */
  readonly versions: Record<string, Map<string, Version[]>>;
  /** How many row changes were committed. */
  readonly changes: number;
}

/** Reads the source's own record of what was committed. Nothing may write meanwhile. */
export class Journal {
  #versions: Truth['versions'] = {};
  #changes = 0;

  /** Takes the rows as they are for the next state of each key: at a round's start, and after a failover. */
  async restart(url: string): Promise<void> {
    await query(url, 'delete from journal');
    for (const table of JOURNALED_TABLES) {
      const rows = new Map((await readRows(url, table)).map((row) => [row.id!, row]));
      for (const id of new Set([...rows.keys(), ...(this.#versions[table]?.keys() ?? [])])) {
        this.#add(table, id, { seq: 0, row: rows.get(id), silent: true });
      }
    }
  }

  /** Entries of a server that is about to be lost come before all of its successor's. */
  async collect(url: string, { doomed = false } = {}): Promise<void> {
    for (const { seq, tbl, op, ...row } of await query(url, 'select * from journal order by seq')) {
      if (!this.#versions[tbl!]?.has(row.id!)) this.#add(tbl!, row.id!, { seq: 0, row: undefined, silent: true });
      this.#add(tbl!, row.id!, {
        seq: doomed ? 0 : Number(seq),
        row: op === 'write' ? asRow(row) : undefined,
        silent: op === 'truncate',
      });
      this.#changes++;
    }
  }

  async endRound(url: string): Promise<Truth> {
    await this.collect(url);
    const rows: Truth['rows'] = {};
    for (const table of [...JOURNALED_TABLES, 'tallies', 'pairs']) rows[table] = await readRows(url, table);
    const truth = { rows, versions: this.#versions, changes: this.#changes };
    this.#versions = {};
    this.#changes = 0;
    await this.restart(url);
    return truth;
  }

  #add(table: string, id: string, version: Version): void {
    const keys = (this.#versions[table] ??= new Map());
    if (!keys.get(id)?.push(version)) keys.set(id, [version]);
  }
}

export const readRows = async (url: string, table: string): Promise<Row[]> =>
  (await query(url, `select * from ${table}`)).map(asRow);
