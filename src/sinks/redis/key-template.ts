import { columnOf } from '../../change/column-of.ts';
import { TailraceError } from '../../change/error.ts';
import { oldValueRemedy } from '../../change/old-value-remedy.ts';
import type { Row } from '../../change/row.ts';
import { qualifiedName, type ColumnType, type Table } from '../../change/table.ts';
import { globOf, parseTemplate } from './template-syntax.ts';

/** What a value can look like in a key. It tells `product:7` from `product:7:reviews` and `product:featured`. */
const SHAPES: Partial<Record<ColumnType['kind'], string>> = {
  boolean: 'true|false',
  integer: String.raw`-?\d+`,
  decimal: String.raw`-?[\d.]+|NaN|-?Infinity`,
  float: String.raw`[-+\d.e]+|NaN|-?Infinity`,
  bytes: String.raw`\\x[\da-f]*`,
  uuid: String.raw`[\da-f-]{36}`,
  date: String.raw`[\d-]+(?: BC)?|-?infinity`,
  timestamp: String.raw`[\d-]+ [\d:.]+(?: BC)?|-?infinity`,
  timestamptz: String.raw`[\d-]+ [\d:.]+\+00(?: BC)?|-?infinity`,
};

/** One template, bound to one layout of its table. */
export class KeyTemplate {
  /** For SCAN. It finds all of the template's keys, and may find others. */
  readonly glob: string;
  readonly text: string;
  readonly #table: Table;
  readonly #literals: readonly string[];
  readonly #columns: readonly number[];
  readonly #shape: RegExp;

  constructor(text: string, table: Table) {
    const { literals, columns } = parseTemplate(text)!;
    this.text = text;
    this.#table = table;
    this.#literals = literals;
    this.#columns = columns.map((name) => this.#find(name));
    this.glob = globOf(literals);
    const shapes = this.#columns.map((at) => `(?:${SHAPES[table.columns[at]!.type.kind] ?? '.*'})`);
    const source = literals.map((literal, at) => literal.replaceAll(/\W/g, '\\$&') + (shapes[at] ?? ''));
    this.#shape = new RegExp(`^${source.join('')}$`, 's');
  }

  /** A row has no key if one of the template's columns is NULL. */
  keyOf(row: Row): string | undefined {
    let key = this.#literals[0]!;
    for (let part = 0; part < this.#columns.length; part++) {
      const at = this.#columns[part]!;
      let text = row.text(at);
      if (text === null) return undefined;
      if (text === undefined) throw this.#unlogged(at);
      if (this.#table.columns[at]!.type.kind === 'boolean') text = String(text === 't');
      key += text + this.#literals[part + 1];
    }
    return key;
  }

  /** Whether some row could have this key. */
  fits(key: string): boolean {
    return this.#shape.test(key);
  }

  #find(name: string): number {
    const { key, oldRow } = this.#table;
    const at = columnOf(this.#table, name);
    if (oldRow === 'key' && !key.includes(at)) throw this.#unlogged(at);
    return at;
  }

  #unlogged(at: number): TailraceError {
    const column = this.#table.columns[at]!;
    const message = `The key "${this.text}" needs ${qualifiedName(this.#table)}.${column.name}, which the log leaves out of old rows.`;
    return new TailraceError('setup', message, { remedy: oldValueRemedy(this.#table, column) });
  }
}
