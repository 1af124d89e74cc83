import * as z from 'zod';
import type { Patterns } from '../../change/selection.ts';
import { parseTemplate } from './template-syntax.ts';

const template = z.string().superRefine((text, context) => {
  const parts = parseTemplate(text);
  if (!parts) {
    context.addIssue(`"${text}" has a stray brace. Write a column as {name}, and a brace itself as {{ or }}.`);
  } else if (parts.literals.join('') === '') {
    context.addIssue(`"${text}" could be anybody's key. Give it some fixed text, as in "product:{id}".`);
  }
});

export const options = z.strictObject({
  type: z.literal('redis'),
  url: z
    .url({ protocol: /^rediss?$/ })
    .describe('redis://user:password@host:6379/0, or rediss:// for TLS. For a cluster, any one of its nodes.'),
  ca_file: z.string().optional().describe('A PEM file of the certificate authorities to trust.'),
  keys: z
    .record(z.string(), z.array(template).min(1))
    .refine((keys) => Object.keys(keys).length > 0, 'Name at least one table, as in { products: ["product:{id}"] }.')
    .describe('For each table, the keys to delete when one of its rows changes. {name} stands for a column.'),
});

export type Options = z.infer<typeof options> & Pick<Patterns, 'tables'>;

/** Narrowing by it would leave keys stale. */
export const TABLES_IGNORED = 'A cache takes its tables from "keys", so its "tables" has no effect. Remove it.';

/** The tables that the sink needs. */
export function tablesOf({ keys }: Options): string[] {
  return Object.keys(keys);
}
