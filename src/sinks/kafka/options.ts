import { z } from 'zod';
import { connectionOptions, topicOptions } from '../../clients/kafka/options.ts';
import { messageOptions } from '../../formats/messages/options.ts';

const topicName = z.string().regex(/^[\w.-]{1,249}$/, 'A topic name has up to 249 letters, digits, ".", "-" and "_"');

export const options = z.strictObject({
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

export type Options = z.output<typeof options>;
