import type { Column, ColumnType } from '../../change/table.ts';
import type { Query } from '../../clients/postgres-session.ts';

export interface TypeUse {
  readonly typeOid: number;
  readonly typmod: number;
}

export interface ResolvedType extends Pick<Column, 'type' | 'nativeType' | 'builtIn'> {
  /** The type without domains or a length, to cast a key to. */
  readonly castTo: string;
  /** Where its `=` lives. */
  readonly operatorSchema: string;
  /** What its values' text depends on, by OID: each enum label, and each composite's fields. */
  readonly wording: Readonly<Record<string, string>>;
}

interface TypeRow extends TypeUse {
  name: string;
  bareName: string;
  schema: string;
  sort: string;
  delimiter: string;
  element: number | null;
  /** A domain's base type, an array's element, a range's subtype or a composite's fields. */
  parts: TypeUse[];
  labels: [oid: string, label: string][];
  fields: string | null;
}

const FIRST_USER_OID = 16_384;
/** A length in a typmod counts the four bytes of a value's header. */
const VARHDRSZ = 4;

const TYPES = `
  SELECT u.oid AS "typeOid", u.typmod, format_type(u.oid, u.typmod) AS name, format_type(u.oid, -1) AS "bareName",
    n.nspname AS schema, t.typtype AS sort, t.typdelim AS delimiter,
    CASE WHEN t.typoutput = 'array_out'::regproc AND t.typtype = 'b' THEN t.typelem END AS element,
    (SELECT coalesce(json_agg(json_build_object('typeOid', oid::int8, 'typmod', typmod)), '[]') FROM (
      SELECT t.typbasetype, t.typtypmod WHERE t.typtype = 'd'
      UNION ALL SELECT t.typelem, u.typmod WHERE t.typoutput = 'array_out'::regproc AND t.typtype = 'b'
      UNION ALL SELECT rngsubtype, -1 FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
      UNION ALL SELECT atttypid, atttypmod FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
    ) part (oid, typmod)) AS parts,
    (SELECT coalesce(json_agg(json_build_array(e.oid, enumlabel) ORDER BY enumsortorder), '[]')
      FROM pg_enum e WHERE enumtypid = t.oid) AS labels,
    (SELECT string_agg(attnum::text, ',' ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) AS fields
  FROM unnest($1::oid[], $2::int[]) u (oid, typmod)
  JOIN pg_type t ON t.oid = u.oid JOIN pg_namespace n ON n.oid = t.typnamespace`;

function builtInType({ typeOid, typmod }: TypeUse): ColumnType {
  const precision = typmod < 0 ? {} : { precision: typmod };
  const plain: Record<number, ColumnType> = {
    16: { kind: 'boolean' },
    17: { kind: 'bytes' },
    20: { kind: 'integer', bits: 64 },
    21: { kind: 'integer', bits: 16 },
    23: { kind: 'integer', bits: 32 },
    26: { kind: 'integer', bits: 32, unsigned: true },
    114: { kind: 'json' },
    700: { kind: 'float', bits: 32 },
    701: { kind: 'float', bits: 64 },
    1082: { kind: 'date' },
    1083: { kind: 'time', ...precision },
    1114: { kind: 'timestamp', ...precision },
    1184: { kind: 'timestamptz', ...precision },
    1186: { kind: 'interval' },
    1266: { kind: 'timetz', ...precision },
    1700: { kind: 'decimal', ...(typmod < 0 ? {} : decimalSize(typmod - VARHDRSZ)) },
    2950: { kind: 'uuid' },
    3802: { kind: 'json' },
  };
  return plain[typeOid] ?? { kind: 'text' };
}

/** The scale is a signed number of eleven bits. */
function decimalSize(packed: number): { precision: number; scale: number } {
  return { precision: packed >> 16, scale: (packed << 21) >> 21 };
}

const keyOf = ({ typeOid, typmod }: TypeUse): string => `${typeOid}/${typmod}`;

/** Looks types up, with all that they are made of. One that has been dropped resolves as text. */
export async function resolveTypes(query: Query, uses: readonly TypeUse[]): Promise<(use: TypeUse) => ResolvedType> {
  const rows = new Map<string, TypeRow>();
  for (let wanted = uses; wanted.length > 0;) {
    const distinct = [...new Map(wanted.map((use) => [keyOf(use), use])).values()];
    const found = await query<TypeRow>(TYPES, [distinct.map((use) => use.typeOid), distinct.map((use) => use.typmod)]);
    for (const row of found) rows.set(keyOf(row), row);
    wanted = found.flatMap((row) => row.parts).filter((part) => !rows.has(keyOf(part)));
  }

  return function resolve(use: TypeUse): ResolvedType {
    const row = rows.get(keyOf(use));
    if (!row) return DROPPED_TYPE;
    const parts = row.parts.map(resolve);
    if (row.sort === 'd') return parts[0]!;

    const wording = Object.fromEntries([
      ...parts.flatMap((part) => Object.entries(part.wording)),
      ...row.labels,
      ...(row.fields === null ? [] : [[String(row.typeOid), row.fields] as const]),
    ]);
    const names = { castTo: row.bareName, operatorSchema: 'pg_catalog', wording };
    const builtIn = row.typeOid < FIRST_USER_OID && row.schema === 'pg_catalog';
    if (row.element !== null) {
      const element = parts[0]!;
      const type: ColumnType = { kind: 'array', element: element.type, delimiter: row.delimiter };
      return { ...names, type, nativeType: builtIn ? row.name : `${element.nativeType}[]`, builtIn };
    }
    const type: ColumnType =
      row.sort === 'e' ? { kind: 'enum', labels: row.labels.map(([, label]) => label) } : builtInType(row);
    return { ...names, type, nativeType: row.name, builtIn, ...(row.sort === 'b' && { operatorSchema: row.schema }) };
  };
}

const DROPPED_TYPE: ResolvedType = {
  type: { kind: 'text' },
  nativeType: 'text',
  builtIn: true,
  castTo: 'text',
  operatorSchema: 'pg_catalog',
  wording: {},
};
