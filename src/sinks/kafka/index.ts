import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import type { Claim, Sink } from '../../change/sink.ts';
import { LOG_LANE } from '../../change/source.ts';
import { Cluster } from '../../clients/kafka/cluster.ts';
import { Producer } from '../../clients/kafka/producer.ts';
import { SchemaHistory } from '../../clients/kafka/schema-history.ts';
import type { SchemaRegistry } from '../../clients/schema-registry.ts';
import { ChangeTopics, PARTITIONS } from './change-topics.ts';
import { CheckpointTopic } from './checkpoint-topic.ts';
import { KafkaClaim } from './claim.ts';
import { avroEncoding, jsonEncoding } from './encoding.ts';
import { namesOf } from './names.ts';
import type { Options } from './options.ts';

export function createSink(options: Options, context: FlowContext): Sink {
  const isAtomic = options.delivery === 'exactly-once';
  const { prefix, transactionalId } = namesOf(options, context);
  const cluster = new Cluster(options);
  let registry: SchemaRegistry | undefined;
  const store = new CheckpointTopic(cluster, options, context);

  async function claim(lanes: readonly string[]): Promise<Claim> {
    if (lanes.some((lane) => lane !== LOG_LANE)) {
      throw new TailraceError('config', 'A Kafka sink cannot be fed from Kafka.', {
        remedy: 'Feed it from the database, or mirror the topics.',
      });
    }
    if (options.schema_registry) {
      const { SchemaRegistry } = await import('../../clients/schema-registry.ts');
      registry ??= new SchemaRegistry(options.schema_registry);
    }
    const encoding = registry ? avroEncoding(prefix, registry) : jsonEncoding(prefix);
    const producer = await Producer.open({
      ...options,
      transactionalId,
      transactionTimeoutMs: isAtomic ? options.transaction_timeout_seconds * 1000 : undefined,
    });
    try {
      const ownership = await store.own(producer);
      const history = options.schema_history && !options.debezium ? new SchemaHistory(cluster, prefix) : undefined;
      await history?.ledger.catchUp();
      const parts = { options, cluster, producer, ownership, log: context.log };
      const topics = new ChangeTopics(parts, await store.read(PARTITIONS));
      return new KafkaClaim({ ...parts, prefix, store, topics, history, encoding });
    } catch (error) {
      producer.close();
      throw error;
    }
  }

  return {
    holds: 'events',
    unsent: 'reread',
    acceptsKeyless: true,
    needsVisible: options.await_visible,
    ...(options.debezium?.transactions && { seesCommits: true }),
    store,
    claim,
    async close() {
      cluster.close();
      await registry?.close();
    },
  };
}
