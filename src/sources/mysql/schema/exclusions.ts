import { TailraceError } from '../../../change/error.ts';
import type { Selection } from '../../../change/selection.ts';
import { qualifiedName, type Table, type TableName } from '../../../change/table.ts';
import type { Definition, Identity } from './definition.ts';
import { followRenames, identitiesOf, identityOf, type Memo } from './layout.ts';
import type { Scope } from './scope.ts';
import type { Alteration } from './statement.ts';

/** The hidden columns of renamed tables that have no settled layout, by the key of the new name. */
export type Moved = Readonly<Record<string, readonly Identity[]>>;

/** Keeps excluded columns hidden while the config's names and those at the stream's position differ. */
export class Exclusions {
  readonly #selection: Selection;
  readonly #scope: Scope;
  /** By table, the ids of the columns that the last run hid. The config may have their names of a later time. */
  readonly #withheld: Map<string, ReadonlySet<string>> = new Map();
  readonly #moved: Map<string, readonly Identity[]>;

  constructor(selection: Selection, scope: Scope, moved: Moved = {}) {
    this.#selection = selection;
    this.#scope = scope;
    this.#moved = new Map(Object.entries(moved));
  }

  get moved(): Moved | undefined {
    return this.#moved.size > 0 ? Object.fromEntries(this.#moved) : undefined;
  }

  hides(definition: Definition, identity: Identity): boolean {
    const name = identity.names[0]!;
    const inKey = definition.key.includes(name);
    if (this.#excludedIn(definition, identity, inKey)) return true;
    const key = this.#scope.keyOf(definition);
    return !inKey && !!(this.#withheld.get(key)?.has(identity.id) || identityOf(this.#moved.get(key) ?? [], name));
  }

  /** Goes on hiding what a saved layout hid, until `release`. Returns whether the config alone would show any of it. */
  withhold(table: Table, memo: Memo): boolean {
    const hidden = hiddenIn(table, memo);
    this.#withheld.set(this.#scope.keyOf(table), new Set(hidden.map(({ id }) => id)));
    return hidden.some((identity) => !this.#excludedIn(table, identity));
  }

  /** The table's names are now those of the catalog. */
  release(table: TableName): void {
    this.#withheld.delete(this.#scope.keyOf(table));
    this.#moved.delete(this.#scope.keyOf(table));
  }

  /** Notes a statement on any table, captured or not. `source` is the memo of the table that it renames. */
  alter(change: Alteration, source: Memo | undefined): void {
    const key = this.#scope.keyOf(change.from ?? change.table);
    const moved = followRenames(this.#moved.get(key) ?? [], change);
    if (source) {
      const { definition } = source;
      for (const one of identitiesOf(source).filter((identity) => this.hides(definition, identity))) {
        const { schema, name } = this.#excludedIn(definition, one) ?? one.from ?? definition;
        if (!identityOf(moved, one.names[0]!)) moved.push({ ...one, from: { schema, name } });
      }
    }
    this.#moved.delete(key);
    if (moved.length > 0 && !change.dropsTable) this.#moved.set(this.#scope.keyOf(change.table), moved);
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
      (identity) => !names.includes(identity.names[0]!.toLowerCase()) && this.#excludedIn(definition, identity),
    );
    if (!lost || unknown.length === 0 || unknown.some((name) => this.#selection.excludes(definition, name))) return;
    const table = qualifiedName(definition);
    throw new TailraceError(
      'config',
      `${table} was replaced by a table without the excluded column ${lost.names[0]}, which may now be ${unknown.join(' or ')}.`,
      { remedy: `In "exclude_columns", put its new name, or remove what matches ${table}.${lost.names.at(-1)}.` },
    );
  }

  /** The name of its table, present or earlier, under which the config excludes a column. */
  #excludedIn(table: TableName, { names, from }: Identity, inKey?: boolean): TableName | undefined {
    return [table, from ?? table].find((owner) => names.some((name) => this.#selection.excludes(owner, name, inKey)));
  }
}

export function hiddenIn(table: Table, { identities }: Memo): Identity[] {
  return identities.filter(({ id }) => !table.columns.some((column) => column.id === id));
}
