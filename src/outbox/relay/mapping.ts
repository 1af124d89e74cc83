import { TailraceError } from '../../change/error.ts';
import type { CatalogColumn } from '../sql/dialect.ts';
import type { Store } from '../sql/store.ts';

/** The column names that are recognised, for each role. */
const USUAL_NAMES = {
  id: ['id', 'event_id'],
  aggregate_type: ['aggregate_type', 'aggregatetype'],
  aggregate_id: ['aggregate_id', 'aggregateid'],
  event_type: ['event_type', 'eventtype', 'type'],
  payload: ['payload'],
  headers: ['headers'],
  sequence: [],
  created_at: ['created_at', 'createdat'],
  published_at: ['published_at', 'publishedat'],
} as const satisfies Record<string, readonly string[]>;

export type Role = keyof typeof USUAL_NAMES;

export interface TableOptions {
  /** `name` or `schema.name`, of an outbox table that you have already. */
  readonly table?: string | undefined;
  /** Its columns, where their names are not the usual ones. */
  readonly columns?: Readonly<Partial<Record<Role, string | undefined>>> | undefined;
}

/** Which column of an outbox table holds what. */
export interface Mapping {
  readonly schema: string;
  readonly name: string;
  /** Whether it is Tailrace's own table. */
  readonly own: boolean;
  readonly all: readonly CatalogColumn[];
  /** Finds a row again. */
  readonly ref: CatalogColumn;
  readonly id: CatalogColumn;
  readonly aggregate: CatalogColumn;
  readonly key: CatalogColumn;
  readonly type: CatalogColumn;
  /** The first that is not NULL is the payload. */
  readonly payloads: readonly CatalogColumn[];
  readonly headers: CatalogColumn | undefined;
  readonly sequence: CatalogColumn | undefined;
  readonly createdAt: CatalogColumn | undefined;
  readonly publishedAt: CatalogColumn | undefined;
}

export async function tableNameOf(store: Store, table: string | undefined): Promise<{ schema: string; name: string }> {
  const parts = table?.split('.') ?? [store.schemaName, 'outbox'];
  const name = parts.pop()!;
  return { schema: parts.length > 0 ? parts.join('.') : await store.dialect.defaultSchema(store.run), name };
}

export async function readMapping(store: Store, { table, columns = {} }: TableOptions): Promise<Mapping> {
  const { dialect, run } = store;
  const { schema, name } = await tableNameOf(store, table);
  const all = await dialect.columns(run, schema, name);
  if (all.length === 0) {
    throw new TailraceError('config', `The outbox table ${schema}.${name} does not exist.`, {
      remedy: 'Correct "table", minding its letter case, or leave it out to use the table that Tailrace makes.',
    });
  }
  const lacks = (what: string): never => {
    throw new TailraceError('config', `The outbox table ${schema}.${name} has no column ${what}.`, {
      remedy: `Name the right one under "columns". It has: ${all.map((column) => column.name).join(', ')}.`,
    });
  };
  const optional = (role: Role): CatalogColumn | undefined => {
    const given = columns[role];
    if (given !== undefined) return columnNamed(all, given) ?? lacks(`"${given}"`);
    return USUAL_NAMES[role].map((usual) => columnNamed(all, usual)).find(Boolean);
  };
  const required = (role: Role): CatalogColumn => optional(role) ?? lacks(`for "${role}"`);

  const own = schema === store.schemaName && name === 'outbox';
  const id = required('id');
  const sequence = optional('sequence') ?? all.find((column) => column.counts);
  // Rows are removed by this column, so one that repeats would lose events.
  const ref = all.find((column) => column.primary);
  if (!ref) {
    throw new TailraceError('config', `The outbox table ${schema}.${name} has no primary key of one column.`, {
      remedy: `ALTER TABLE ${dialect.quote(schema)}.${dialect.quote(name)} ADD PRIMARY KEY (${dialect.quote(id.name)});`,
    });
  }
  return {
    schema,
    name,
    own,
    all,
    ref,
    id,
    aggregate: required('aggregate_type'),
    key: required('aggregate_id'),
    type: required('event_type'),
    payloads: own ? [required('payload'), columnNamed(all, 'payload_bytes')!] : [required('payload')],
    headers: optional('headers'),
    sequence,
    createdAt: optional('created_at'),
    publishedAt: optional('published_at'),
  };
}

export function columnNamed(all: readonly CatalogColumn[], name: string): CatalogColumn | undefined {
  return (
    all.find((column) => column.name === name) ?? all.find((column) => column.name.toLowerCase() === name.toLowerCase())
  );
}
