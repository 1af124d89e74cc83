import type { Change } from '../../change/change.ts';
import { UNSENT, type Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { identifier } from '../../clients/postgres.ts';
import type { ByteWriter } from '../../formats/byte-writer.ts';
import { noteStorage, type TargetColumn } from './catalog.ts';
import { columnArray, copyText } from './encoding.ts';
import type { Statement } from './exchange.ts';
import { valueMapping, type ValueMapping } from './mysql-values.ts';
import { netEffects, type NetEffect } from './net-effect.ts';

/** COPY fails on a key that is taken, and a few rows are not worth that risk. */
const COPY_FROM_ROWS = 50;

/** Turns one table's changes into a few statements, each of many rows. In them `t` is the table and `u` the new data. */
export class TableWriter {
  /** The replica's table, quoted. */
  readonly name: string;
  readonly #table: Table;
  readonly #mapping: ValueMapping | undefined;
  readonly #all: number[];
  readonly #names: string[];
  readonly #casts: string[];
  readonly #hasOwnColumns: boolean;

  constructor(name: string, table: Table, columns: readonly TargetColumn[]) {
    this.name = name;
    this.#table = table;
    this.#mapping = valueMapping(table);
    this.#all = [...table.columns.keys()];
    this.#names = table.columns.map((column) => identifier(column.name));
    this.#casts = table.columns.map((column) => columns.find((each) => each.name === column.name)!.cast);
    this.#hasOwnColumns = columns.filter((column) => !column.generated).length > table.columns.length;
  }

  /**
   * Takes no truncates. With `expectNew`, new rows go by COPY, which is quicker but fails if the replica already has one
   * of their keys. What COPY reads is added to `out`.
   */
  statements(changes: readonly Change[], expectNew: boolean, out: ByteWriter): Statement[] {
    const storable = this.#storable(changes);
    if (this.#table.key.length === 0) return this.#keyless(storable, out);
    return netEffects(this.#table, storable, this.#hasOwnColumns).flatMap((effect) =>
      this.#keyed(effect, expectNew, out),
    );
  }

  /** Gives a column a type that takes any value. */
  widenToText(column: number): Statement[] {
    if (this.#casts[column] === 'text') return [];
    this.#casts[column] = 'text';
    return [{ sql: `ALTER TABLE ${this.name} ALTER ${this.#names[column]} TYPE text` }, noteStorage(this.name)];
  }

  #storable(changes: readonly Change[]): readonly Change[] {
    const store = this.#mapping?.store;
    if (!store) return changes;
    return changes.map((change) => {
      const before = change.before && store(change.before);
      const after = change.after && store(change.after);
      return before === change.before && after === change.after ? change : { ...change, before, after };
    });
  }

  #keyed({ deletes, moves, patches, upserts, inserts }: NetEffect, expectNew: boolean, out: ByteWriter): Statement[] {
    const { key } = this.#table;
    const statements: Statement[] = [];
    if (deletes.length > 0) {
      const sql = `DELETE FROM ${this.name} t USING ${this.#unnest(key)} WHERE ${this.#matches('u')}`;
      statements.push({ sql, values: arrays(deletes, key) });
    }
    if (moves.length > 0) statements.push(...this.#move(moves));
    for (const [sent, rows] of bySentColumns(patches)) {
      const sql = `UPDATE ${this.name} t SET ${this.#assign(sent)} FROM ${this.#unnest(sent)} WHERE ${this.#matches('u')}`;
      statements.push({ sql, values: arrays(rows, sent) });
    }
    const copies = expectNew && inserts.length >= COPY_FROM_ROWS;
    const whole = copies ? upserts : upserts.concat(inserts);
    if (whole.length > 0) statements.push(this.#upsert(whole));
    if (copies) statements.push(this.#copy(inserts, out));
    return statements;
  }

  #move(moves: NetEffect['moves']): Statement[] {
    const { key } = this.#table;
    const [from, to] = [moves.map((move) => move.from), moves.map((move) => move.to)];
    const values = [...arrays(to, key), ...arrays(from, key)];
    const keys = `unnest(${values.map((_, at) => `$${at + 1}::text[]`).join(', ')})
      u (${['u', 'old'].flatMap((prefix) => key.map((at) => `${prefix}${at}`)).join(', ')})`;
    return [
      // Clears the new keys. Two texts may be one key, as 1.0 and 1.00 are.
      {
        sql: `DELETE FROM ${this.name} t USING ${keys} WHERE ${this.#matches('u')} AND NOT (${this.#matches('old')})`,
        values,
      },
      { sql: `UPDATE ${this.name} t SET ${this.#assign(key)} FROM ${keys} WHERE ${this.#matches('old')}`, values },
    ];
  }

  #upsert(rows: readonly Row[]): Statement {
    const names = this.#names;
    return {
      sql: `INSERT INTO ${this.name} (${names.join(', ')})
            SELECT ${this.#all.map((at) => this.#value('u', at)).join(', ')} FROM ${this.#unnest(this.#all)}
            ON CONFLICT (${this.#table.key.map((at) => names[at]).join(', ')})
            DO UPDATE SET ${names.map((name) => `${name} = excluded.${name}`).join(', ')}`,
      values: arrays(rows, this.#all),
    };
  }

  #copy(rows: readonly Row[], out: ByteWriter): Statement {
    return { sql: `COPY ${this.name} (${this.#names.join(', ')}) FROM STDIN`, input: copyText(rows, out) };
  }

  /** The table is a multiset: adding all new rows, then removing one copy of each old row, gives what the source has. */
  #keyless(changes: readonly Change[], out: ByteWriter): Statement[] {
    const added = changes.flatMap(({ after }) => after ?? []);
    const removals = bySentColumns(changes.flatMap(({ before }) => before ?? [])).map(([sent, rows]) => {
      // Rows are compared as text, since some types have no equality and others call unlike values equal.
      const sql = `
        DELETE FROM ${this.name} t USING (
          SELECT t.tableoid AS part, t.ctid AS place, copies, row_number() OVER (PARTITION BY image) AS nth
          FROM ${this.name} t JOIN (
            SELECT ROW(${sent.map((at) => this.#value('u', at)).join(', ')})::text AS image, count(*) AS copies
            FROM ${this.#unnest(sent)} GROUP BY 1
          ) old ON old.image = ROW(${sent.map((at) => `t.${this.#names[at]}`).join(', ')})::text
        ) hit WHERE hit.nth <= hit.copies AND t.ctid = hit.place AND t.tableoid = hit.part`;
      return { sql, values: arrays(rows, sent) };
    });
    if (added.length === 0) return removals;
    const copy = this.#copy(added, out);
    // A lone update goes the way that no unique index of the user's can object to.
    return changes.length === 1 ? [...removals, copy] : [copy, ...removals];
  }

  #unnest(columns: readonly number[]): string {
    const parameters = columns.map((_, at) => `$${at + 1}::text[]`);
    return `unnest(${parameters.join(', ')}) u (${columns.map((at) => `u${at}`).join(', ')})`;
  }

  #value(prefix: string, column: number): string {
    return `u.${prefix}${column}::${this.#casts[column]}`;
  }

  #assign(columns: readonly number[]): string {
    return columns.map((at) => `${this.#names[at]} = ${this.#value('u', at)}`).join(', ');
  }

  #matches(prefix: string): string {
    return this.#table.key.map((at) => `t.${this.#names[at]} = ${this.#value(prefix, at)}`).join(' AND ');
  }
}

function arrays(rows: readonly Row[], columns: readonly number[]): Buffer[] {
  return columns.map((column) => columnArray(rows, column));
}

function bySentColumns(rows: readonly Row[]): [number[], Row[]][] {
  const groups = new Map<string, [number[], Row[]]>();
  for (const row of rows) {
    const sent: number[] = [];
    for (let column = 0; column < row.width; column++) if (row.start(column) !== UNSENT) sent.push(column);
    const name = sent.join();
    if (!groups.has(name)) groups.set(name, [sent, []]);
    groups.get(name)![1].push(row);
  }
  return [...groups.values()];
}
