import type { Api } from './connection.ts';
import { createAPI, produceV9, Writer } from './library.ts';
import { groupBy, type TopicPartition } from './partition.ts';

export interface SealedBatch extends TopicPartition {
  readonly batch: Buffer;
}

const ALL_REPLICAS = -1;
const TIMEOUT_MS = 30_000;

function createRequest(transactionalId: string | null, batches: readonly SealedBatch[]): Writer {
  return Writer.create()
    .appendString(transactionalId)
    .appendInt16(ALL_REPLICAS)
    .appendInt32(TIMEOUT_MS)
    .appendArray([...groupBy(batches, ({ topic }) => topic)], (topics, [topic, ofTopic]) => {
      topics.appendString(topic).appendArray(ofTopic, (out, { partition, batch }) => {
        out.appendInt32(partition).appendBytes(batch);
      });
    })
    .appendTaggedFields();
}

/** The library's Produce request builds the batches itself. This one takes them as they are. */
export const produce: Api<Parameters<typeof createRequest>, ReturnType<typeof produceV9.parseResponse>> = createAPI(
  produceV9.api.key,
  produceV9.api.version,
  createRequest,
  produceV9.parseResponse,
);
