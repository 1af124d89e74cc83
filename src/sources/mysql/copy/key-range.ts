import { identifier } from '../../../clients/mysql.ts';
import type { Entry } from '../schema/catalog.ts';
import { baseTypeOf, labelsOf, type ColumnDefinition } from '../schema/definition.ts';
import { isUnicode } from '../values/charsets.ts';
import { writeUtf8 } from '../values/strings.ts';
import { isNumbered, literalOf, type Selected } from './columns.ts';

/** Reads a table in the order of its key's index. Only the server ever compares keys. */
export class KeyRange {
  readonly orderBy: string;
  /** What to select beside the row, for the key's parts whose canonical text would not make an exact cursor. */
  readonly extras: ReadonlyMap<string, Selected>;
  readonly #entry: Entry;
  readonly #parts: readonly ColumnDefinition[];

  constructor(entry: Entry) {
    this.#entry = entry;
    this.#parts = entry.key.map((name) => entry.columns.find((column) => column.name === name)!);
    this.orderBy = entry.key
      .map((name) => identifier(name) + (entry.descending.includes(name) ? ' DESC' : ''))
      .join(', ');
    this.extras = new Map(
      this.#parts.flatMap((column) => {
        const name = identifier(column.name);
        const sql = isNumbered(column)
          ? numberOf(column)
          : column.charset && !isUnicode(column.charset) && `HEX(${name})`;
        return sql ? [[column.name, { sql, write: writeUtf8 }]] : [];
      }),
    );
  }

  /** The condition for rows after this cursor, spelt out, as the optimizer makes no range of `(a, b) > (1, 2)`. */
  after(cursor: readonly string[]): string {
    const equal: string[] = [];
    const ranges = this.#parts.map((column, part) => {
      const name = baseTypeOf(column) === 'set' ? numberOf(column) : identifier(column.name);
      const value = this.#literal(column, cursor[part]!);
      const isDescending = this.#entry.descending.includes(column.name);
      let beyond = `${name} ${isDescending ? '<' : '>'} ${value}`;
      if (baseTypeOf(column) === 'enum') {
        // It makes none of an ENUM's inequality either.
        const numbers = Array.from({ length: labelsOf(column.nativeType).length + 1 }, (_, number) => number);
        const later = isDescending ? numbers.slice(0, Number(value)) : numbers.slice(Number(value) + 1);
        beyond = later.length > 0 ? `${name} IN (${later.join()})` : 'FALSE';
      }
      const range = [...equal, beyond].join(' AND ');
      equal.push(`${name} = ${value}`);
      return range;
    });
    return ranges.join(' OR ');
  }

  #literal(column: ColumnDefinition, text: string): string {
    const collation = this.#entry.collations.get(column.name);
    if (isNumbered(column)) return String(BigInt(text));
    if (!this.extras.has(column.name)) return literalOf(column, collation, text)!;
    const bytes = Buffer.from(text, 'hex').toString('hex');
    return `CONVERT(x'${bytes}' USING ${identifier(column.charset!)}) COLLATE ${identifier(collation!)}`;
  }
}

function numberOf({ name }: ColumnDefinition): string {
  return `CAST(${identifier(name)} AS UNSIGNED)`;
}
