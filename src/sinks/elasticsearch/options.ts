import { z } from 'zod';

const index = z.strictObject({
  table: z.string().optional().describe("The table that feeds the index. By default, the one of the index's name."),
  embed_json: z
    .array(z.string())
    .default([])
    .describe('JSON columns that go into the document as objects and arrays, not as strings.'),
  mappings: z
    .record(z.string(), z.json())
    .optional()
    .describe('Mappings for a new index. Fields that they leave out are mapped by column type.'),
  settings: z.record(z.string(), z.json()).optional().describe('Settings for a new index, such as its analyzers.'),
});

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

export type Options = z.infer<typeof options>;
export type IndexOptions = z.infer<typeof index>;

/** The tables that the sink needs, if it names any. */
export function tablesOf({ indexes }: Options): string[] | undefined {
  const tables = Object.entries(indexes).map(([name, { table }]) => table ?? name);
  return tables.length > 0 ? tables : undefined;
}
