import { TailraceError } from '../../../change/error.ts';
import type { Selection } from '../../../change/selection.ts';
import { qualifiedName, type Table } from '../../../change/table.ts';
import type { Definition, Identity } from './definition.ts';
import { identitiesOf, identityOf, type Memo } from './layout.ts';
import type { Scope } from './scope.ts';
import type { TableName } from './tokens.ts';

/** Keeps excluded columns hidden while the config's names and those at the stream's position differ. */
export class Exclusions {
  readonly #selection: Selection;
  readonly #scope: Scope;
  /** By table, the ids of the columns that the last run hid. The config may have their names of a later time. */
  readonly #withheld: Map<string, ReadonlySet<string>> = new Map();
  /** By its new name, the hidden columns of a table that was renamed. */
  readonly #moved: Map<string, readonly Identity[]> = new Map();

  constructor(selection: Selection, scope: Scope) {
    this.#selection = selection;
    this.#scope = scope;
  }

  hides(definition: Definition, identity: Identity): boolean {
    const inKey = definition.key.includes(identity.names[0]!);
    if (this.#excludes(definition, identity, inKey)) return true;
    return !inKey && (this.#withheld.get(this.#scope.keyOf(definition))?.has(identity.id) ?? false);
  }

  /** Goes on hiding what a saved layout hid, until `release`. Returns whether the config alone would show any of it. */
  withhold(table: Table, memo: Memo): boolean {
    const hidden = hiddenIn(table, memo);
    this.#withheld.set(this.#scope.keyOf(table), new Set(hidden.map(({ id }) => id)));
    return hidden.some((identity) => !this.#excludes(table, identity));
  }

  /** The table's names are now those of the catalog. */
  release(table: TableName): void {
    this.#withheld.delete(this.#scope.keyOf(table));
    this.#moved.delete(this.#scope.keyOf(table));
  }

  move(from: TableName, to: TableName, memo: Memo | undefined): void {
    const own = (memo ? identitiesOf(memo) : []).filter((identity) => this.#excludes(from, identity));
    const moved = [
      ...(this.#moved.get(this.#scope.keyOf(from)) ?? []),
      ...own.map((one) => ({ ...one, from: one.from ?? { schema: from.schema, name: from.name } })),
    ];
    if (moved.length > 0) this.#moved.set(this.#scope.keyOf(to), moved);
  }

  /** Gives the columns of a renamed table their past. */
  inherit(table: TableName, identities: readonly Identity[]): Identity[] {
    const moved = this.#moved.get(this.#scope.keyOf(table)) ?? [];
    return identities.map((identity) => {
      const past = identityOf(moved, identity.names[0]!);
      return past ? { ...past, id: identity.id } : identity;
    });
  }

  /** An online schema change renames a column in a copy of the table, where no statement is followed. */
  checkSwap(definition: Definition, memo: Memo, unknown: readonly string[]): void {
    const names = definition.columns.map(({ name }) => name.toLowerCase());
    const lost = identitiesOf(memo).find(
      (identity) => !names.includes(identity.names[0]!.toLowerCase()) && this.#excludes(definition, identity),
    );
    if (!lost || unknown.length === 0 || unknown.some((name) => this.#selection.excludes(definition, name))) return;
    const table = qualifiedName(definition);
    throw new TailraceError(
      'config',
      `${table} was replaced by a table without the excluded column ${lost.names[0]}, which may now be ${unknown.join(' or ')}.`,
      { remedy: `In "exclude_columns", put its new name, or remove what matches ${table}.${lost.names.at(-1)}.` },
    );
  }

  #excludes(table: TableName, { names, from }: Identity, inKey?: boolean): boolean {
    return [table, from ?? table].some((owner) => names.some((name) => this.#selection.excludes(owner, name, inKey)));
  }
}

export function hiddenIn(table: Table, { identities }: Memo): Identity[] {
  return identities.filter(({ id }) => !table.columns.some((column) => column.id === id));
}
