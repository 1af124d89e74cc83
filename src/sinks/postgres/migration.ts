import type pg from 'pg';
import { pairColumns } from '../../change/column-pairs.ts';
import { TailraceError } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import { keyNames, type Column, type Table } from '../../change/table.ts';
import { identifier, sqlState } from '../../clients/postgres.ts';
import { inspect, type TargetColumn, type TargetTable } from './catalog.ts';
import { holds } from './column-types.ts';

/** Bad data, a broken constraint, a type that a default or an index cannot take, or a key too long for an index. */
const DOES_NOT_FIT = /^(22|23|54|42804|42846)/;
const FEATURE_NOT_SUPPORTED = '0A000';

const sameSet = (a: readonly string[], b: readonly string[]): boolean =>
  a.length === b.length && a.every((name) => b.includes(name));

export interface Origin {
  /** The layout that the table was last fitted to. Absent if it was never ours. */
  readonly layout: Table | undefined;
  /** Whether that layout's column ids can be compared with the new one's. */
  readonly idsHold: boolean;
  readonly keyConstraint: string | null;
}

/** Brings one existing table to a new layout, inside the caller's transaction. */
export class Migration {
  /** Why the rows must be copied again. */
  stale: string | undefined;
  keyConstraint: string | null;
  readonly #client: pg.Client;
  readonly #target: string;
  readonly #table: Table;
  readonly #log: Logger;
  readonly #old: Table | undefined;
  /** For each column that the old layout had too, what it was. */
  readonly #was: Map<Column, Column>;
  #found: TargetTable;

  constructor(client: pg.Client, target: string, found: TargetTable, table: Table, origin: Origin, log: Logger) {
    this.#client = client;
    this.#target = target;
    this.#found = found;
    this.#table = table;
    this.#log = log;
    this.#old = origin.layout;
    this.keyConstraint = origin.keyConstraint;
    // A column that comes back under its name keeps its place, and so the user's indexes.
    this.#was = pairColumns(table.columns, origin.layout?.columns ?? [], origin.idsHold ? ['id', 'name'] : ['name']);
    for (const [column, old] of this.#was) if (old.id !== column.id) this.stale = `column ${column.name} was replaced`;
  }

  /** `types` has each column's type in the replica. */
  async run(types: readonly string[]): Promise<TargetTable> {
    await this.#dropOldKey();
    const kept = new Set(this.#was.values());
    for (const { name } of this.#old?.columns.filter((column) => !kept.has(column)) ?? []) await this.#drop(name);
    await this.#rename();
    for (const [at, column] of this.#table.columns.entries()) {
      await this.#fit(column, types[at]!, this.#table.key.includes(at));
    }
    await this.#addKey();
    return this.#found;
  }

  async #dropOldKey(): Promise<void> {
    if (!this.#old) return;
    const { columns, key } = this.#table;
    const oldNames = keyNames(this.#old);
    const formerNames = key.map((at) => this.#was.get(columns[at]!)?.name ?? '');
    if (sameSet(oldNames, formerNames)) return;
    this.stale = 'its key changed';
    if (!this.keyConstraint) return;
    await this.#alter(`DROP CONSTRAINT IF EXISTS ${identifier(this.keyConstraint)}`);
    this.keyConstraint = null;
    for (const name of oldNames) {
      if (this.#column(name)?.inPrimaryKey === false) await this.#alter(`ALTER ${identifier(name)} DROP NOT NULL`);
    }
  }

  /** Dropping a column would take the user's indexes along, so one that is in use is emptied and set aside. */
  async #drop(name: string): Promise<void> {
    const column = this.#column(name);
    if (!column) return;
    if (!column.depended) return this.#alter(`DROP ${identifier(name)}`);
    let count = 1;
    while (this.#column(`dropped_${count}`)) count++;
    await this.#alter(`ALTER ${identifier(name)} DROP NOT NULL, ALTER ${identifier(name)} DROP DEFAULT`);
    await this.#client.query(`UPDATE ${this.#target} SET ${identifier(name)} = NULL`);
    await this.#alter(`RENAME ${identifier(name)} TO dropped_${count}`);
    this.#log.warn(
      { table: this.#target, column: name },
      `The source no longer has this column. An index or a view uses it, so it was emptied and named dropped_${count}.`,
    );
  }

  /** Goes through temporary names, since two columns may have swapped theirs. */
  async #rename(): Promise<void> {
    const renames = [...this.#was].filter(([column, old]) => column.name !== old.name && this.#column(old.name));
    for (const [at, [, old]] of renames.entries())
      await this.#alter(`RENAME ${identifier(old.name)} TO "tailrace ${at}"`);
    for (const [at, [{ name }]] of renames.entries()) {
      if (this.#column(name)) throw this.#nameTaken(name);
      await this.#alter(`RENAME "tailrace ${at}" TO ${identifier(name)}`);
    }
  }

  async #fit(column: Column, wanted: string, isKey: boolean): Promise<void> {
    const name = identifier(column.name);
    const actual = this.#column(column.name);
    const old = this.#was.get(column);
    if (!actual) {
      if (old) this.stale = `column ${column.name} was missing`;
      return this.#alter(`ADD ${name} ${wanted}`);
    }
    // A column that the user added ahead of the source is taken over only while it holds nothing.
    if (actual.generated || (this.#old && !old && (await this.#hasRows(`${name} IS NOT NULL`)))) {
      throw this.#nameTaken(column.name);
    }
    if (actual.alwaysIdentity) await this.#alter(`ALTER ${name} SET GENERATED BY DEFAULT`);
    const retyped = old !== undefined && (old.nativeType !== column.nativeType || old.id !== column.id);
    if (retyped && actual.type !== wanted) return this.#retype(column.name, wanted, isKey);
    if (holds(actual.type, wanted, column, isKey)) return;
    throw new TailraceError(
      'setup',
      `Column ${name} of ${this.#target} is ${actual.type}, which cannot hold every ${column.nativeType} as it is.`,
      {
        remedy: `In the replica: ALTER TABLE ${this.#target} ALTER ${name} TYPE ${wanted} USING ${name}::text::${wanted};`,
      },
    );
  }

  /** The old values serve readers until the copy brings the right ones, if they can be cast at all. */
  async #retype(column: string, type: string, isKey: boolean): Promise<void> {
    const name = identifier(column);
    this.stale = `the type of column ${column} changed`;
    try {
      if (await this.#attempt(`ALTER ${name} TYPE ${type} USING ${name}::text::${type}`)) return;
      if (isKey) await this.#client.query(`TRUNCATE ${this.#target}`);
      else await this.#alter(`ALTER ${name} DROP NOT NULL`);
      await this.#alter(`ALTER ${name} TYPE ${type} USING NULL`);
    } catch (cause) {
      if (sqlState(cause) !== FEATURE_NOT_SUPPORTED) throw cause;
      const why = (cause as pg.DatabaseError).detail ?? (cause as Error).message;
      throw new TailraceError('setup', `Column ${name} of ${this.#target} must become ${type}, but ${why}.`, {
        cause,
        remedy: 'Drop that view or rule, run Tailrace again, and then create it anew.',
      });
    }
  }

  async #addKey(): Promise<void> {
    const key = keyNames(this.#table);
    if (key.length === 0 || this.#found.uniqueKeys.some((names) => sameSet(names, key))) return;
    const kind = this.#found.columns.some((column) => column.inPrimaryKey) ? 'UNIQUE' : 'PRIMARY KEY';
    this.keyConstraint = `tailrace_key_${this.#found.oid}`;
    const add = `ADD CONSTRAINT ${this.keyConstraint} ${kind} (${key.map(identifier).join(', ')})`;
    if (await this.#attempt(add)) return;
    if (!this.#old) {
      throw new TailraceError('setup', `The rows of ${this.#target} repeat or lack the key (${key.join(', ')}).`, {
        remedy: 'Remove those rows from the replica, or drop the table there.',
      });
    }
    this.stale = 'its rows did not fit the key';
    await this.#client.query(`TRUNCATE ${this.#target}`);
    await this.#alter(add);
  }

  #column(name: string): TargetColumn | undefined {
    return this.#found.columns.find((column) => column.name === name);
  }

  async #hasRows(condition: string): Promise<boolean> {
    return Boolean((await this.#client.query(`SELECT FROM ${this.#target} WHERE ${condition} LIMIT 1`)).rowCount);
  }

  async #alter(action: string): Promise<void> {
    await this.#client.query(`ALTER TABLE ${this.#target} ${action}`);
    this.#found = (await inspect(this.#client, this.#target))!;
  }

  async #attempt(action: string): Promise<boolean> {
    await this.#client.query('SAVEPOINT attempt');
    try {
      await this.#alter(action);
      await this.#client.query('RELEASE attempt');
      return true;
    } catch (error) {
      if (!DOES_NOT_FIT.test(sqlState(error) ?? '')) throw error;
      await this.#client.query('ROLLBACK TO attempt; RELEASE attempt');
      return false;
    }
  }

  #nameTaken(name: string): TailraceError {
    return new TailraceError(
      'setup',
      `The source has a column ${name}, and ${this.#target} has its own of that name.`,
      {
        remedy: `Rename the one in the replica: ALTER TABLE ${this.#target} RENAME ${identifier(name)} TO ${identifier(`own_${name}`)};`,
      },
    );
  }
}
