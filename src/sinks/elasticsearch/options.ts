import * as z from 'zod';
import type { Patterns } from '../../change/selection.ts';
import type { ViewFeed } from '../../change/view.ts';

const follow = z.union([
  z.string().describe("The view's column that holds this table's key."),
  z.strictObject({
    by: z.string().describe("This table's column. It must be in the table's replica identity."),
    column: z.string().optional().describe("The view's column that holds its values. By default, the view's key."),
  }),
]);

const index = z
  .strictObject({
    table: z.string().optional().describe("The table that feeds the index. By default, the one of the index's name."),
    view: z.string().optional().describe('The view that feeds the index, in place of a table.'),
    key: z.string().optional().describe("The view's column that tells its rows apart."),
    follows: z
      .record(z.string(), z.union([follow, z.array(follow).min(1)]))
      .optional()
      .describe('For each table that the view reads, how a change to it finds the rows to read again.'),
    embed_json: z
      .array(z.string())
      .default([])
      .describe('JSON columns that go into the document as objects and arrays, not as strings.'),
    mappings: z
      .record(z.string(), z.json())
      .optional()
      .describe('Mappings for the index. Fields that they leave out are mapped by column type.'),
    settings: z.record(z.string(), z.json()).optional().describe('Settings for the index, such as its analyzers.'),
  })
  .refine(
    ({ table, view, key, follows }) =>
      view === undefined ? !key && !follows : !table && key && Object.keys(follows ?? {}).length > 0,
    'Give either "table", or all of "view", "key" and "follows".',
  );

const INDEX_NAME = /^[a-z\d][a-z\d._-]{0,199}$/;

export const options = z.strictObject({
  type: z.literal('elasticsearch'),
  url: z.url({ protocol: /^https?$/ }).describe('Elasticsearch or OpenSearch: https://user:password@host:9200.'),
  api_key: z.string().trim().min(1).optional().describe('An encoded API key, in place of a user and a password.'),
  ca_file: z.string().optional().describe('A PEM file of the certificate authorities to trust.'),
  connections: z.int().min(1).max(64).default(4).describe('How many bulk requests may run at once.'),
  indexes: z
    .record(z.string(), index)
    .superRefine((indexes, context) => {
      for (const name of Object.keys(indexes).filter((key) => !INDEX_NAME.test(key))) {
        const message =
          'Name an index with lower-case letters, digits, ".", "_" and "-", and put its table in "table".';
        context.addIssue({ code: 'custom', path: [name], message });
      }
    })
    .default({})
    .describe('Indexes by the name that searches use. Any other table goes to NAME.schema.table.'),
});

export type Options = z.infer<typeof options> & Patterns;
export type IndexOptions = z.infer<typeof index>;

/** The table or the view that feeds an index. */
export function feederOf([name, { table, view }]: [string, IndexOptions]): string {
  return view ?? table ?? name;
}

export function viewsOf({ indexes }: Options): ViewFeed[] {
  return Object.values(indexes).flatMap(({ view, key = '', follows = {} }) => {
    const links = Object.entries(follows).flatMap(([table, listed]) =>
      [listed].flat().map((one) => (typeof one === 'string' ? { table, column: one } : { table, column: key, ...one })),
    );
    return view === undefined ? [] : [{ view, key, follows: links }];
  });
}

/** The tables that the sink names for an index of their own. */
export function indexedTables({ indexes, tables = [] }: Options): string[] {
  const plain = Object.entries(indexes).filter(([, { view }]) => view === undefined);
  return [...tables, ...plain.map(feederOf)];
}

/** The tables that the sink needs, if it names any. */
export function tablesOf(sink: Options): string[] | undefined {
  const followed = viewsOf(sink).flatMap(({ follows }) => follows.map(({ table }) => table));
  const tables = [...indexedTables(sink), ...followed];
  return tables.length > 0 ? tables : undefined;
}
