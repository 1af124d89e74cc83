import * as z from 'zod';
import { regularExpressionIn } from '../change/pattern.ts';
import * as outbox from '../outbox/options.ts';
import { kafkaOptions } from '../sources/kafka/options.ts';
import * as clickhouse from '../sinks/clickhouse/options.ts';
import * as custom from '../sinks/custom/options.ts';
import * as elasticsearch from '../sinks/elasticsearch/options.ts';
import * as kafka from '../sinks/kafka/options.ts';
import * as postgres from '../sinks/postgres/options.ts';
import * as redis from '../sinks/redis/options.ts';
import { sourceKind, type SourceKind } from './source-kind.ts';

const name = z
  .string()
  .regex(/^[a-z\d][a-z\d_.-]{0,99}$/, 'may have lower-case letters, digits, "_", "-" and "." only, and at most 100');

const pattern = z
  .string()
  .trim()
  .min(1)
  .superRefine((text, context) => {
    try {
      RegExp(regularExpressionIn(text) ?? '');
    } catch (error) {
      context.addIssue((error as SyntaxError).message);
    }
  });

const patterns = {
  tables: z
    .array(pattern)
    .min(1)
    .optional()
    .describe('As table or schema.table; * stands for any text. By default, all.'),
  exclude_tables: z.array(pattern).optional().describe('Tables to leave out, although "tables" matches them.'),
  exclude_columns: z.array(pattern).optional().describe('As table.column or schema.table.column. They reach no sink.'),
};

const flowSettings = {
  ...patterns,
  copy: z
    .enum(['auto', 'when_needed', 'initial', 'never'])
    .default('auto')
    .describe(
      'Which copies start by themselves: all; the first and after a gap; the first; none. Of others you are told.',
    ),
  copy_rate: z.number().positive().optional().describe('The most rows a second that a copy or a comparison reads.'),
  chunk_bytes: z
    .int()
    .min(1)
    .max(64 * 1024 * 1024)
    .default(3 * 1024 * 1024)
    .describe('About how much a copy reads at a time.'),
};

const source = z.strictObject({
  url: z
    .url({
      protocol: /^(postgres(ql)?|mysql|mariadb|kafka)$/,
      error: 'must be a URL like postgres://user@host:5432/database, with any password percent-encoded',
    })
    .describe('postgres://, mysql://, or kafka:// to read the change topics under "name".'),
  ...patterns,
  ...kafkaOptions.shape,
  slot: z
    .string()
    .regex(/^[a-z\d_]{1,63}$/, 'may have lower-case letters, digits and "_" only')
    .optional()
    .describe('PostgreSQL: the name of the slot, for a config with one sink.'),
  take_over: z.boolean().optional().describe('Goes on where another tool stopped, with no first copy.'),
  start_after: z
    .union([z.string(), z.int().nonnegative().transform(String)], 'must be an LSN or a GTID set, in quotes')
    .optional()
    .describe('With take_over: the last LSN, in decimal, or the GTID set that was delivered.'),
  messages: z.boolean().optional().describe('PostgreSQL: Kafka sinks also get what pg_logical_emit_message writes.'),
  publication: z
    .string()
    .min(1)
    .optional()
    .describe('PostgreSQL: one that you made. It is checked, and never altered.'),
});

/** Passing over one of these in silence could, for one, leave a connection without the TLS that was asked for. */
const KEYS_OF_ONE_SOURCE: Readonly<Record<string, SourceKind>> = {
  ...Object.fromEntries(Object.keys(kafkaOptions.shape).map((key) => [key, 'kafka'])),
  slot: 'postgres',
  publication: 'postgres',
  messages: 'postgres',
};

export const fileSinks = [
  kafka.options.safeExtend(flowSettings),
  postgres.options.extend(flowSettings),
  elasticsearch.options.extend(flowSettings),
  redis.options.extend(flowSettings),
  clickhouse.options.extend(flowSettings),
] as const;

const sink = z.discriminatedUnion('type', [...fileSinks, custom.options.extend(flowSettings)]);

export const configSchema = z
  .strictObject({
    name: name.describe('Starts the names of topics, slots and checkpoints.'),
    source,
    sinks: z.record(name, sink).default({}).describe('Where changes go. Each sink reads the source by itself.'),
    outbox: outbox.options.optional().describe('Relays the events of an outbox table to Kafka.'),
  })
  .refine(({ source, sinks }) => source.slot === undefined || Object.keys(sinks).length <= 1, {
    path: ['source', 'slot'],
    error: 'serves one sink only. Give the others a config of their own.',
  })
  .superRefine(({ source }, context) => {
    for (const [key, owner] of Object.entries(KEYS_OF_ONE_SOURCE)) {
      if (owner === sourceKind(source.url) || !source[key as keyof typeof source]) continue;
      const hint = key === 'tls' ? " A database's TLS is set in its URL, by sslmode or ssl-mode." : '';
      context.addIssue({ code: 'custom', path: ['source', key], message: `is only for a ${owner}:// source.${hint}` });
    }
  });

/** What the config file holds. */
export type Config = Omit<z.input<typeof configSchema>, 'source'> & { source?: z.input<typeof source> };
export type CheckedConfig = z.output<typeof configSchema>;
export type SinkConfig = z.output<typeof sink>;
