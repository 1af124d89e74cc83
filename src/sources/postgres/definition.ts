import type { Selection } from '../../change/selection.ts';
import type { Table } from '../../change/table.ts';
import type { ResolvedType, TypeUse } from './column-types.ts';
import type { ReplicaIdentity } from './relation.ts';

/** What the catalog said about a table at one moment. It is saved with the checkpoint. */
export interface Definition {
  readonly oid: number;
  readonly database: string;
  readonly schema: string;
  readonly name: string;
  readonly identity: ReplicaIdentity;
  /** Column numbers. Empty if there is no key, or only a deferrable one, which need not hold within a transaction. */
  readonly key: readonly number[];
  /** Those of the primary key or else of the first unique index, whatever the replica identity. */
  readonly declaredKey?: readonly number[] | null;
  /** The highest column number that it ever had. */
  readonly width: number;
  readonly columns: readonly Attribute[];
  readonly partitioned: boolean;
  /** By OID. A plain table is its own only leaf. */
  readonly leaves: readonly Leaf[];
  /** The OID of its entry in the publication, or 0. A new one means that it was unpublished for a time. */
  readonly membership: number;
  /** Transactions below this xid may have written to it before it was published. */
  readonly horizon?: string | undefined;
  /** The log showed a partition that the catalog did not, and that logs only its key. */
  readonly hasNarrowLeaf?: boolean;
}

export interface Attribute extends TypeUse, ResolvedType {
  readonly number: number;
  readonly name: string;
  readonly nullable: boolean;
  readonly default: string | null;
  /** `s` for stored, `v` for virtual, or empty. */
  readonly generated: string;
  readonly logged: boolean;
  /** Rows older than the column read a default that was never written to them. */
  readonly filledIn: boolean;
  /** The xid that last changed its catalog entry. */
  readonly version: string;
  /** The name under which it was excluded, so that a rename does not expose it. */
  readonly excludedAs?: string | undefined;
  /** The name that its table had then. */
  readonly excludedIn?: Pick<Table, 'schema' | 'name'> | undefined;
  /** Left out whatever the config says of its name, until the stream has caught up with the catalog. */
  readonly withheld?: boolean;
}

export interface Leaf {
  readonly oid: number;
  readonly schema: string;
  readonly name: string;
  readonly identity: ReplicaIdentity;
  /** Changes when the table is rewritten or truncated. */
  readonly storage: number;
  /** Changes when it is detached and attached again. */
  readonly attachment: string;
  readonly readable: boolean;
}

export function isExcluded(definition: Definition, column: Attribute, selection: Selection): boolean {
  return !!column.withheld || exclusionOf(definition, column, selection) !== undefined;
}

/** The names by which the config excludes a column: earlier ones, or else those that it has now. */
function exclusionOf(
  { schema, name, key }: Definition,
  column: Attribute,
  selection: Selection,
): Pick<Attribute, 'excludedAs' | 'excludedIn'> | undefined {
  const own = { schema, name };
  const inKey = key.includes(column.number);
  const { excludedAs, excludedIn = own } = column;
  if (excludedAs && selection.excludes(excludedIn, excludedAs, inKey)) return { excludedAs, excludedIn };
  return selection.excludes(own, column.name, inKey) ? { excludedAs: column.name, excludedIn: own } : undefined;
}

/**
 * The config goes by today's names, and the log by those of its time. So a column that was not being sent, or that is
 * excluded under the name that it has now, stays out of the backlog.
 */
export function withhold(
  saved: Definition,
  sent: Table,
  live: Definition | undefined,
  selection: Selection,
): Definition {
  const wanted = new Set(sent.columns.map((column) => Number(column.id)));
  for (const column of live?.columns ?? []) {
    if (isExcluded(live!, column, selection) && !saved.key.includes(column.number)) wanted.delete(column.number);
  }
  const columns = saved.columns.map((column) =>
    wanted.has(column.number) || isExcluded(saved, column, selection) ? column : { ...column, withheld: true },
  );
  return { ...saved, columns };
}

export function tableOf(definition: Definition, selection: Selection): Table {
  const { database, schema, name, identity, leaves } = definition;
  const columns = definition.columns.filter((column) => !isExcluded(definition, column, selection));
  const logsAll = identity === 'f' && !definition.hasNarrowLeaf && leaves.every((leaf) => leaf.identity === 'f');
  const indexOf = (number: number): number => columns.findIndex((column) => column.number === number);
  const key = definition.key.map(indexOf);
  const declaredKey = definition.declaredKey?.map(indexOf) ?? key;
  return {
    dialect: 'postgresql',
    database,
    schema,
    name,
    columns: columns.map((column) => ({
      name: column.name,
      id: String(column.number),
      type: column.type,
      nativeType: column.nativeType,
      builtIn: column.builtIn,
      nullable: column.nullable,
      ...(column.default !== null && { default: column.default }),
      generated: column.generated !== '',
    })),
    key,
    ...(String(declaredKey) !== String(key) && !declaredKey.includes(-1) && { declaredKey }),
    oldRow: logsAll || definition.key.length === 0 ? 'whole' : 'key',
  };
}

/** Adds to a fresh definition what only its history can tell. */
export function inherit(fresh: Definition, old: Definition, selection: Selection): Definition {
  if (fresh.oid !== old.oid) return fresh;
  const exclusions = new Map(old.columns.map((column) => [column.number, exclusionOf(old, column, selection)]));
  return {
    ...fresh,
    horizon: fresh.membership === old.membership ? old.horizon : fresh.horizon,
    columns: fresh.columns.map((column) => ({ ...column, ...exclusions.get(column.number) })),
  };
}

/** For a layout on the way to the catalog's: a rewrite may belong to a later step, which must still see it. */
export function withStorageOf(old: Definition, definition: Definition): Definition {
  const storage = new Map(old.leaves.map((leaf) => [leaf.oid, leaf.storage]));
  const leaves = definition.leaves.map((leaf) => ({ ...leaf, storage: storage.get(leaf.oid) ?? leaf.storage }));
  return { ...definition, leaves };
}
