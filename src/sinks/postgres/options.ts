import * as z from 'zod';
import type { FlowContext } from '../../change/context.ts';

export const options = z.strictObject({
  type: z.literal('postgres'),
  url: z
    .url({ protocol: /^postgres(ql)?$/, error: 'must be a URL like postgres://user@host:5432/database' })
    .describe('The database that holds the replica tables, and their checkpoint in its schema "tailrace".'),
  schema: z
    .string()
    .min(1)
    .refine((schema) => schema !== 'tailrace', 'is where Tailrace keeps its own tables; choose another')
    .optional()
    .describe('Puts all tables in this schema. By default each goes to the schema that it has in the source.'),
  on_reject: z
    .enum(['stop', 'park'])
    .default('stop')
    .describe('What a row that the replica refuses does: it stops the sink, or goes to tailrace.parked_changes.'),
});

export type Options = z.infer<typeof options>;

export interface Settings extends Options, FlowContext {
  /** Tells this sink's rows in Tailrace's own tables from those of other sinks. */
  readonly flow: string;
}
