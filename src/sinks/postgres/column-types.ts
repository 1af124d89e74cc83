import type pg from 'pg';
import type { Column, ColumnType, Table } from '../../change/table.ts';

const INTEGERS = ['smallint', 'integer', 'bigint', 'numeric(20,0)'];
const TYPE_NAME = /^[\w ."]+(\(\d+(,-?\d+)?\))?[a-z ]*(\[\])?$/;
/** Their values name objects of the source, which the replica need not have. */
const OBJECT_NAMES = /^(reg[a-z]+|aclitem)(\[\])?$/;

/** By session. One that is built in cannot go away, so is asked for once. */
const foundTypes = new WeakMap<pg.Client, Set<string>>();

/** The type of each column in the replica: the source's own where the replica has it, else one that holds every value. */
export async function replicaTypes(client: pg.Client, table: Table): Promise<string[]> {
  const isPortable = ({ nativeType, builtIn }: Column, at: number): boolean =>
    table.dialect === 'postgresql' &&
    TYPE_NAME.test(nativeType) &&
    !OBJECT_NAMES.test(nativeType) &&
    // An extension's operators are not on our search path, so its index would go unused.
    (builtIn || !table.key.includes(at));
  const earlier = foundTypes.get(client) ?? new Set();
  const isKnown = ({ nativeType, builtIn }: Column): boolean => builtIn && earlier.has(nativeType);
  const asked = table.columns.filter((column, at) => isPortable(column, at) && !isKnown(column));
  const found = asked.length > 0 ? await usableTypes(client, asked) : [];
  foundTypes.set(client, new Set([...earlier, ...found]));
  return table.columns.map((column, at) =>
    isPortable(column, at) && (isKnown(column) || found.includes(column.nativeType))
      ? column.nativeType
      : typeOfKind(column.type),
  );
}

/** An enum or a composite of the same name would not follow the source's when that changes. */
async function usableTypes(client: pg.Client, columns: readonly Column[]): Promise<string[]> {
  const { rows } = await client.query<{ name: string }>(
    `SELECT name FROM unnest($1::text[]) name
     JOIN pg_type type ON type.oid = to_regtype(name)
     JOIN pg_type item ON item.oid = CASE WHEN type.typcategory = 'A' THEN type.typelem ELSE type.oid END
     WHERE item.typtype = 'b' OR item.typnamespace = 'pg_catalog'::regnamespace`,
    [columns.map(({ nativeType }) => nativeType)],
  );
  return rows.map(({ name }) => name);
}

function typeOfKind(type: ColumnType): string {
  switch (type.kind) {
    case 'integer':
      return INTEGERS[Math.max(0, Math.log2(type.bits / 16) + (type.unsigned ? 1 : 0))]!;
    case 'float':
      return type.bits === 32 ? 'real' : 'double precision';
    case 'decimal':
      return type.precision === undefined ? 'numeric' : `numeric(${type.precision},${type.scale ?? 0})`;
    case 'bytes':
      return 'bytea';
    case 'time':
    case 'timestamp':
      return `${type.kind} without time zone`;
    case 'timetz':
    case 'timestamptz':
      return `${type.kind.slice(0, -2)} with time zone`;
    case 'array':
      return type.delimiter === ',' && type.element.kind !== 'array' ? `${typeOfKind(type.element)}[]` : 'text';
    case 'enum':
      return 'text';
    default:
      return type.kind;
  }
}

/** Whether a column that somebody else gave the type `actual` takes every value of `wanted`, and gives it back as is. */
export function holds(actual: string, wanted: string, { nativeType, type }: Column, isKey: boolean): boolean {
  if (actual === wanted || actual === 'text') return true;
  if (actual === nativeType && actual.includes('.')) return !isKey || type.kind === 'enum';
  if (INTEGERS.includes(wanted) && INTEGERS.indexOf(actual) > INTEGERS.indexOf(wanted)) return true;
  return actual === wanted.replace(/\(.*\)/, '');
}
