import { z } from 'zod';

/** The Kafka sink's options that shape its messages. */
export const messageOptions = z.object({
  tombstones: z.boolean().default(true).describe('Follow each delete with a message that has no value.'),
});

export type MessageOptions = z.output<typeof messageOptions>;
