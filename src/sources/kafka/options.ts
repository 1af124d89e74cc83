import * as z from 'zod';
import { connectionOptions } from '../../clients/kafka/options.ts';
import type { Sink } from '../../change/sink.ts';

/** The keys of `source` that only Kafka has. */
export const kafkaOptions = z.object({
  brokers: connectionOptions.brokers.optional().describe("Kafka: more brokers to ask, beside the URL's."),
  tls: connectionOptions.tls.describe('Kafka: true, or the files to use.'),
  sasl: connectionOptions.sasl.describe('Kafka: how to log in.'),
  topic_prefix: z
    .string()
    .regex(/^[\w.-]+$/, 'may have letters, digits, "_", "-" and "." only')
    .optional()
    .describe("Kafka: what the topics' names start with; by default the config's name."),
  skip_records: z
    .array(z.string().regex(/^[\w.-]+:\d+@\d+$/, 'must look like shop.public.orders:2@1041'))
    .optional()
    .describe('Kafka: records to pass over, as topic:partition@offset.'),
});

export interface Options extends z.output<typeof kafkaOptions> {
  readonly url: string;
  /** What the sink needs. With no database at hand, only the source can see to that. */
  readonly sink?: Pick<Sink, 'unsent' | 'needsVisible'> | undefined;
}
