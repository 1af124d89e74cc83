import { TailraceError } from '../../change/error.ts';
import { Cluster } from '../../clients/kafka/cluster.ts';
import { GroupMember } from '../../clients/kafka/group-member.ts';
import { inBackground, linkedTo, pause, persist, repeat, together, type Running } from '../background.ts';
import { Dispatcher, PRUNE_INBOX_MS, type Subscription } from '../consume/dispatcher.ts';
import { Outage } from '../consume/retrier.ts';
import type { Message } from '../message.ts';
import { requireMigrated } from '../sql/migrate.ts';
import { pruneWhenCaughtUp } from './inbox-pruning.ts';
import { checkKafkaOptions, topicOf, type KafkaOptions } from './options.ts';
import { PartitionWork, type Consuming } from './partition-work.ts';
import { Publisher } from './publisher.ts';

/** The least that brokers allow by default. A dead member's partitions wait this long. */
const SESSION_TIMEOUT_MS = 6000;
const TOPIC_WATCH_MS = 250;

export interface KafkaConsumerOptions extends KafkaOptions {
  /** Gets a copy of each event that is parked, with `error` and `consumer` headers. */
  readonly deadLetterTopic?: string;
  /** Stops it, as `stop` does. */
  readonly signal?: AbortSignal;
}

export async function startKafkaConsumer(subscription: Subscription, options: KafkaConsumerOptions): Promise<Running> {
  const { consumer, store, log } = subscription;
  const aggregates = [...subscription.aggregates];
  checkKafkaOptions(options);
  if (aggregates.length === 0)
    throw new TailraceError('usage', `Consumer ${consumer} has no handlers: call on() before start().`);
  const parking =
    options.deadLetterTopic === undefined ? undefined : new Publisher({ ...options, topic: options.deadLetterTopic });
  await requireMigrated(store);

  const topics = [...new Set(aggregates.map((aggregate) => topicOf(options, aggregate)))];
  const inTopic = new Map(
    topics.map((topic) => [topic, aggregates.filter((aggregate) => topicOf(options, aggregate) === topic)]),
  );
  const aggregateOf = (topic: string, type: string): string => {
    const candidates = inTopic.get(topic)!;
    return candidates.find((aggregate) => subscription.workFor({ aggregate, type })) ?? candidates[0]!;
  };
  const copyToTopic = async (message: Message, error: string): Promise<void> => {
    const copy = { ...message, headers: { ...message.headers, consumer, error: error.slice(0, 1000) } };
    const [unsent] =
      (await parking?.publish([copy]).catch((cause: unknown) => {
        throw new Outage(`The dead-letter topic cannot be written. ${(cause as Error).message}`, { cause });
      })) ?? [];
    if (unsent)
      log.warn({ consumer, id: message.id }, `A dead letter is only in the database. ${unsent.error!.message}`);
  };
  const dispatcher = new Dispatcher(subscription, copyToTopic);
  const cluster = new Cluster(options);
  const consuming = { options, cluster, dispatcher, aggregateOf, begun: new Set<string>() };
  const subject = `Consumer ${consumer}`;

  return inBackground(async (signal) => {
    signal.addEventListener('abort', () => cluster.close());
    const prune = (): Promise<void> => pruneWhenCaughtUp({ cluster, topics, signal }, subscription, dispatcher);
    await Promise.all([
      persist(() => beMember(consuming, subscription, topics, signal), { signal, log, subject }),
      dispatcher.tend(signal),
      repeat(PRUNE_INBOX_MS, prune, { signal, log, subject: 'Pruning the inbox' }),
    ]);
    parking?.close();
  }, options.signal);
}

async function beMember(
  consuming: Consuming,
  { consumer, log }: Subscription,
  topics: string[],
  signal: AbortSignal,
): Promise<void> {
  const { cluster, options } = consuming;
  const member = new GroupMember(options, consumer, SESSION_TIMEOUT_MS);
  const leave = (): void => void member.leave();
  try {
    while (!signal.aborted) {
      const known = (await cluster.topics(topics)).size;
      signal.addEventListener('abort', leave);
      const assignment = await member.join(topics).finally(() => signal.removeEventListener('abort', leave));
      const generation = linkedTo(assignment.signal);
      const end = (): void => generation.abort();
      signal.addEventListener('abort', end);
      if (signal.aborted) end();
      // An outage of the database is waited out inside the group, so that it does not rebalance all the while.
      await together(
        generation.signal,
        (stop) =>
          persist(() => new PartitionWork(consuming, assignment, stop).run(), {
            signal: stop,
            log,
            subject: `Consumer ${consumer}`,
          }),
        async (stop) => {
          if (known === topics.length) return;
          while (!stop.aborted && (await cluster.topics(topics)).size === known) await pause(TOPIC_WATCH_MS, stop);
          end();
        },
      ).finally(() => signal.removeEventListener('abort', end));
    }
  } finally {
    await member.leave();
  }
}
