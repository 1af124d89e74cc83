import * as z from 'zod';
import { connectionOptions, topicOptions } from '../../clients/kafka/options.ts';
import { messageOptions } from '../../formats/messages/options.ts';

const topicName = z.string().regex(/^[\w.-]{1,249}$/, 'A topic name has up to 249 letters, digits, ".", "-" and "_"');

const settings = z.strictObject({
  type: z.literal('kafka'),
  ...connectionOptions,
  ...topicOptions,
  ...messageOptions.shape,
  topic_prefix: topicName.optional().describe("What topic names start with; by default the config's name"),
  topic_config: z
    .record(z.string(), z.union([z.string(), z.number(), z.boolean()]).transform(String))
    .optional()
    .describe("Settings of a new change topic, such as max.message.bytes, over Tailrace's own"),
  checkpoint_topic: topicName.optional().describe('A compacted topic for the checkpoint. Sinks may share one'),
  schema_history: z
    .boolean()
    .default(true)
    .describe("Whether to publish tables' definitions, which a Kafka source needs"),
  schema_registry: z
    .strictObject({
      url: z.url({ protocol: /^https?$/ }).describe('With any user and password'),
      ca_file: z.string().optional().describe('A PEM file of the certificate authorities to trust'),
    })
    .optional()
    .describe("For Avro: a registry with Confluent's API"),
  format: z.enum(['json', 'avro']).default('json').describe('How keys and values are written'),
  await_visible: z.boolean().default(false).describe('Send a change only once queries on the source see it'),
  delivery: z
    .enum(['at-least-once', 'exactly-once'])
    .default('at-least-once')
    .describe('With exactly-once, read-committed consumers see no repeats, and only whole source transactions'),
  transaction_timeout_seconds: z
    .int()
    .min(1)
    .max(86_400)
    .default(900)
    .describe('With exactly-once, the longest that one source transaction may take to send'),
  fencing: z.boolean().default(true).describe('false serves brokers that give out no transactional ids'),
});

export const options = settings.superRefine(
  ({ delivery, fencing, format, schema_registry, schema_history, debezium }, context) => {
    const refuse = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
    if (delivery === 'exactly-once' && !fencing)
      refuse('fencing', 'must be true for "delivery: exactly-once", which needs a transactional id');
    if (format !== 'avro') {
      if (schema_registry) refuse('schema_registry', 'is only for "format: avro"');
    } else if (!schema_registry) refuse('format', 'can be avro only with "schema_registry"');
    else if (!schema_history) refuse('schema_history', 'must be true for "format: avro", to read its own topics back');
    else if (debezium) refuse('format', 'cannot be avro with "debezium", whose encodings are JSON');
  },
);

export type Options = z.output<typeof options>;
