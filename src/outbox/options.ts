import * as z from 'zod';
import { connectionOptions, topicOptions } from '../clients/kafka/options.ts';
import { DURATION, type Duration } from './duration.ts';
import { DEFAULT_TOPIC, TOPIC_TEMPLATE } from './kafka/options.ts';
import type { Role } from './relay/mapping.ts';
import { DEFAULT_SCHEMA, SCHEMA_NAME } from './sql/schema-name.ts';

const duration = z
  .string({ error: 'must be a duration with its unit, such as 250ms, 30s, 5m, 12h or 7d' })
  .regex(DURATION, 'must be a duration such as 250ms, 30s, 5m, 12h or 7d') as z.ZodType<Duration, Duration>;

const column = (description: string): z.ZodOptional<z.ZodString> => z.string().min(1).optional().describe(description);

const columns = z.strictObject({
  id: column("The event's id."),
  aggregate_type: column('Chooses the topic.'),
  aggregate_id: column("The message's key."),
  event_type: column('Goes in the "type" header.'),
  payload: column("The message's value: text, JSON or bytes."),
  headers: column('A JSON object of more headers.'),
  sequence: column("Rises with each key's events. By default, a column that the database numbers."),
  created_at: column('When the event was written.'),
  published_at: column('If there is one, rows are marked in it, not deleted.'),
} satisfies Record<Role, unknown>);

export const options = z.strictObject({
  url: z
    .url({
      protocol: /^(postgres(ql)?|mysql|mariadb)$/,
      error: 'must be a URL like postgres://user@host:5432/database',
    })
    .optional()
    .describe('The database. By default, source.url.'),
  relay: z
    .enum(['poll', 'log'])
    .default('poll')
    .describe('Whether to query the table, or read its inserts from the log.'),
  schema: z
    .string()
    .regex(SCHEMA_NAME, 'must be 1 to 63 letters, digits, "_" or "-"')
    .default(DEFAULT_SCHEMA)
    .describe("Where Tailrace's own tables are; on MySQL, a database."),
  table: z.string().min(1).optional().describe("A table of your own, as name or schema.name. By default, Tailrace's."),
  columns: columns.optional().describe("That table's columns, where their names are not the usual ones."),
  order_by: column('For polling a table with no sequence: a column whose order is good enough.'),
  after_gap: z
    .enum(['stop', 'drain'])
    .optional()
    .describe(
      'For the log relay on a table of your own, after a lost slot or binlog: stop, the default, or send the rows that are left.',
    ),
  retention: duration.optional().describe('Keeps published rows for this long, for "outbox replay".'),
  interval: duration.optional().describe('The longest rest between polls. They come sooner when there are events.'),
  batch_size: z.int().min(1).max(100_000).optional().describe('The most rows that one poll takes.'),
  topic: z
    .string()
    .regex(TOPIC_TEMPLATE, 'may hold letters, digits, ".", "_", "-" and {aggregate_type}')
    .default(DEFAULT_TOPIC)
    .describe("Each event's topic."),
  consumer_groups: z
    .array(z.string())
    .optional()
    .describe('Whose lag "status" shows. By default, all that read these topics.'),
  ...connectionOptions,
  brokers: connectionOptions.brokers
    .optional()
    .describe('Where to ask for the cluster, as host:port. Only the relay needs it.'),
  ...topicOptions,
});

export type Options = z.output<typeof options>;
