import type { ProducerIdentity } from './batch-writer.ts';
import type { Cluster } from './cluster.ts';
import { check, means, patiently } from './error.ts';
import { addPartitionsToTxnV3, endTxnV3, initProducerIdV4 } from './library.ts';
import { nest, partitionName, type TopicPartition } from './partition.ts';

export interface SessionOptions {
  /**
   * Producers that share one fence each other: once a newer one has written to a partition, older ones fail there with
   * `fenced`. In transactions they fail everywhere, at once.
   */
  readonly transactionalId?: string | undefined;
  /** With a `transactionalId`: write in transactions, which the broker aborts after this long. */
  readonly transactionTimeoutMs?: number | undefined;
}

/** Brokers forget a transactional id that has been quiet for a week, and would then no longer fence its holder. */
const RENEW_AFTER_MS = 24 * 3600 * 1000;
/** A broker wants one even from a producer that opens no transaction. */
const UNUSED_TIMEOUT_MS = 10_000;

/** A producer's id and epoch, and its open transaction: all that it has to say to its coordinator. */
export class ProducerSession implements ProducerIdentity {
  producerId = -1n;
  producerEpoch = -1;
  /** Present if batches are written in transactions. */
  readonly transactionalId: string | null;
  readonly #cluster: Cluster;
  readonly #options: SessionOptions;
  readonly #enlisted = new Set<TopicPartition>();
  #coordinator: string | undefined;
  #renewedAt = 0;

  constructor(cluster: Cluster, options: SessionOptions) {
    this.#cluster = cluster;
    this.#options = options;
    this.transactionalId = options.transactionTimeoutMs ? (options.transactionalId ?? null) : null;
  }

  get isDue(): boolean {
    const isOld = Date.now() - this.#renewedAt > RENEW_AFTER_MS;
    return isOld && this.#options.transactionalId !== undefined && this.#enlisted.size === 0;
  }

  /** Takes the next epoch. Naming the current one makes this fail if another producer has taken over meanwhile. */
  async renew(): Promise<void> {
    const { transactionalId = null, transactionTimeoutMs: timeoutMs = UNUSED_TIMEOUT_MS } = this.#options;
    const request = [transactionalId, timeoutMs, this.producerId, this.producerEpoch] as const;
    await patiently(async () => {
      if (transactionalId) this.#coordinator = await this.#cluster.coordinator('transactional id', transactionalId);
      const answer = await (this.#coordinator
        ? this.#cluster.broker(this.#coordinator).request(initProducerIdV4.api, ...request)
        : this.#cluster.ask(initProducerIdV4.api, ...request));
      check(
        answer.errorCode,
        transactionalId ? `give us transactional id ${transactionalId}` : 'give us a producer id',
      );
      ({ producerId: this.producerId, producerEpoch: this.producerEpoch } = answer);
    });
    this.#renewedAt = Date.now();
  }

  /** Adds partitions to the open transaction, or opens one. Each partition is always the same object. */
  async enlist(partitions: readonly TopicPartition[]): Promise<void> {
    const added = partitions.filter((partition) => !this.#enlisted.has(partition));
    if (added.length === 0) return;
    const { producerId, producerEpoch } = this;
    const topics = nest(added, ({ partition }) => partition);
    const request = [{ transactionalId: this.transactionalId!, producerId, producerEpoch, verifyOnly: false, topics }];
    await patiently(async () => {
      const answer = await this.#cluster.broker(this.#coordinator!).request(addPartitionsToTxnV3.api, request);
      for (const { name: topic, resultsByPartition } of answer.resultsByTransaction[0]!.topicResults) {
        for (const { partitionIndex: partition, partitionErrorCode: status } of resultsByPartition) {
          // Another partition's answer has the cause.
          if (means(status, 'OPERATION_NOT_ATTEMPTED')) continue;
          check(status, `add ${partitionName({ topic, partition })} to a transaction`);
        }
      }
    });
    for (const partition of added) this.#enlisted.add(partition);
  }

  async commit(): Promise<void> {
    if (this.#enlisted.size === 0) return;
    const request = [this.transactionalId!, this.producerId, this.producerEpoch, true] as const;
    const { errorCode } = await this.#cluster.broker(this.#coordinator!).request(endTxnV3.api, ...request);
    check(errorCode, 'commit a transaction');
    this.#enlisted.clear();
  }
}
