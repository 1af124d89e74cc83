import * as z from 'zod';

export const options = z.strictObject({
  type: z.literal('clickhouse'),
  url: z
    .url({ protocol: /^https?$/, error: 'must be a URL like http://user:password@host:8123/database' })
    .describe('The HTTP interface. The path names the database, which is created if it is missing.'),
  ca_file: z.string().optional().describe('A PEM file of the authorities to trust, for a private certificate.'),
  history: z.boolean().default(false).describe('Also keeps every change, in a second table for each source table.'),
});

export type Options = z.infer<typeof options>;
