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
}

export interface Leaf {
  readonly oid: number;
  readonly schema: string;
  readonly name: string;
  readonly identity: ReplicaIdentity;
  /** Changes when the table is rewritten or truncated. */
  readonly storage: number;
  readonly readable: boolean;
}

export function isExcluded(definition: Definition, column: Attribute, selection: Selection): boolean {
  const inKey = definition.key.includes(column.number);
  return [column.name, column.excludedAs].some((name) => name && selection.excludes(definition, name, inKey));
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
  const excluded = new Map(
    old.columns
      .filter((column) => isExcluded(old, column, selection))
      .map((column) => [column.number, column.excludedAs ?? column.name]),
  );
  return {
    ...fresh,
    horizon: fresh.membership === old.membership ? old.horizon : fresh.horizon,
    columns: fresh.columns.map((column) => ({
      ...column,
      excludedAs: column.excludedAs ?? excluded.get(column.number),
    })),
  };
}
