import * as z from 'zod';
import { debeziumOptions } from '../debezium/options.ts';

/** The Kafka sink's options that shape its messages. */
export const messageOptions = z.object({
  tombstones: z.boolean().default(true).describe('Follow each delete with a message that has no value.'),
  debezium: debeziumOptions.optional().describe("Write Debezium's own encodings, schemas, headers and side topics."),
});

export type MessageOptions = z.output<typeof messageOptions>;
