import type { Selection } from '../../../change/selection.ts';
import type { TableName } from '../../../change/table.ts';
import { databaseOf } from '../../../clients/mysql-url.ts';
import type { Options } from '../options.ts';
import type { Facts } from '../server.ts';

const SYSTEM_SCHEMAS = /^(mysql|sys|performance_schema|information_schema)$/i;
/** The working copies of gh-ost and pt-online-schema-change, which would also leak excluded columns. */
const SHADOW_TABLES = /^_+.+_(gho|ghc|del|new|old)$/;

/** Which of a server's tables are captured. */
export class Scope {
  readonly #selection: Selection;
  readonly #takesOwnSchema: boolean;
  readonly #foldsCase: boolean;
  /** Unless the source lists tables, or the sink picks some, only the URL's database is meant. */
  readonly #onlySchema: string | undefined;

  constructor(options: Options, selection: Selection, { foldsCase }: Facts) {
    this.#selection = selection;
    this.#takesOwnSchema = options.insertsOnly ?? false;
    this.#foldsCase = foldsCase;
    const isUnlisted = !options.tables && selection.includes({ schema: '\0', name: '\0' });
    this.#onlySchema = (isUnlisted && databaseOf(options.url)) || undefined;
  }

  includes(table: TableName): boolean {
    if (SYSTEM_SCHEMAS.test(table.schema) || SHADOW_TABLES.test(table.name)) return false;
    if (table.schema === 'tailrace' && !this.#takesOwnSchema) return false;
    return this.sameName(table.schema, this.#onlySchema ?? table.schema) && this.#selection.includes(table);
  }

  /** Is equal for the names that the server takes for one table. */
  keyOf({ schema, name }: TableName): string {
    return this.#fold(`${schema}\0${name}`);
  }

  sameName(one: string, other: string): boolean {
    return this.#fold(one) === this.#fold(other);
  }

  #fold(name: string): string {
    return this.#foldsCase ? name.toLowerCase() : name;
  }
}
