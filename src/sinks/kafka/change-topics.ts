import { TailraceError } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { createTopics, MIN_IN_SYNC, type TopicConfig, type WantedTopic } from '../../clients/kafka/admin.ts';
import type { Cluster } from '../../clients/kafka/cluster.ts';
import type { Producer } from '../../clients/kafka/producer.ts';
import type { TopicWriter } from '../../clients/kafka/topic-writer.ts';
import { OWN, type Ownership } from './checkpoint-topic.ts';
import type { Options } from './options.ts';

/** Followed by a topic's id, the record of how many partitions it had when it was first written to. */
export const PARTITIONS = `${OWN}partitions.`;

const TOPICS_TO_A_REQUEST = 50;
const WEEK_MS = String(7 * 24 * 3600 * 1000);
/** Every change stays for a week, and a reader that is a week behind still finds each delete. */
const COMPACTED: TopicConfig = {
  'cleanup.policy': 'compact',
  'min.compaction.lag.ms': WEEK_MS,
  'delete.retention.ms': WEEK_MS,
};

export interface TopicsContext {
  readonly options: Options;
  readonly cluster: Cluster;
  readonly producer: Producer;
  readonly ownership: Ownership;
  readonly log: Logger;
}

/** Where its config is hidden from us, a keyed table's topic is taken to be as we would have made it. */
export function isCompacted({ config }: TopicWriter, table: Table): boolean {
  return config['cleanup.policy']?.includes('compact') ?? table.key.length > 0;
}

/** The topics that one claim writes to: it creates them, and sees that they stay fit. */
export class ChangeTopics {
  readonly #context: TopicsContext;
  readonly #partitionCounts: Map<string, string>;
  readonly #writers = new Map<string, TopicWriter>();
  readonly #tables = new Map<string, Table>();

  constructor(context: TopicsContext, partitionCounts: Map<string, string>) {
    this.#context = context;
    this.#partitionCounts = partitionCounts;
  }

  /** A topic that holds this table and nothing else. */
  async openFor(table: Table, name: string): Promise<TopicWriter> {
    const other = this.#tables.get(lookalike(name)) ?? table;
    if (other.schema !== table.schema || other.name !== table.name) {
      const tables = `${qualifiedName(other)} and ${qualifiedName(table)}`;
      throw new TailraceError('config', `Tables ${tables} would both go to topic ${name}, as Kafka compares names.`, {
        remedy: 'Give one of them to a second Kafka sink, with a "topic_prefix" of its own.',
      });
    }
    this.#tables.set(lookalike(name), table);
    const writer = await this.open(name, table);
    if (table.key.length === 0 && isCompacted(writer, table)) {
      throw new TailraceError('setup', `Table ${qualifiedName(table)} has no key, and topic ${name} is compacted.`, {
        remedy: "Give the table a primary key, or set the topic's cleanup.policy to delete.",
      });
    }
    return writer;
  }

  /** Creates the missing topics together, as each request takes a while. `open` meets any refusal again. */
  async create(tables: ReadonlyMap<string, Table | undefined>): Promise<void> {
    const { options, cluster } = this.#context;
    if (!options.create_topics) return;
    const names = [...tables.keys()];
    while (names.length > 0) {
      const some = names.splice(0, TOPICS_TO_A_REQUEST);
      const found = await cluster.topics(some);
      const missing = some.filter((name) => !found.has(name)).map((name) => this.#wanted(name, tables.get(name)));
      if (missing.length > 0) await createTopics(cluster, missing);
    }
  }

  /** With a table, a new topic is made to suit it. */
  async open(name: string, table?: Table): Promise<TopicWriter> {
    const { producer, ownership, log } = this.#context;
    const writer = await producer.topic(name, this.#wanted(name, table));
    if (this.#writers.has(name)) return writer;
    const { id, leaders, replicas } = writer.topic;
    const recorded = this.#partitionCounts.get(PARTITIONS + id);
    if (recorded === undefined) ownership.add({ [PARTITIONS + id]: String(leaders.length) });
    else this.#requireCount(name, Number(recorded), leaders.length);
    if (replicas > 1 && writer.config[MIN_IN_SYNC] === '1') {
      log.warn({ topic: name }, `${MIN_IN_SYNC} is 1, so losing one broker can lose changes. Set it to 2.`);
    }
    this.#writers.set(name, writer);
    return writer;
  }

  /** Throws if a topic was deleted, replaced or given more partitions since it was opened. */
  async inspect(): Promise<void> {
    const topics = await this.#context.cluster.topics([...this.#writers.keys()]);
    for (const [name, { topic }] of this.#writers) {
      const now = topics.get(name);
      if (now?.id !== topic.id) throw new TailraceError('unavailable', `Topic ${name} was deleted or replaced.`);
      this.#requireCount(name, topic.leaders.length, now.leaders.length);
    }
  }

  #wanted(name: string, table: Table | undefined): WantedTopic {
    const { topic_config, partitions, replication_factor } = this.#context.options;
    const isKeyless = table?.key.length === 0;
    const config = { ...(table && (isKeyless ? { 'cleanup.policy': 'delete' } : COMPACTED)), ...topic_config };
    // Changes with no key keep their order only in one partition.
    return { name, config, partitions: isKeyless ? 1 : partitions, replication_factor };
  }

  #requireCount(name: string, then: number, now: number): void {
    if (then === now) return;
    throw new TailraceError(
      'setup',
      `Topic ${name} had ${then} partitions and now has ${now}, so its keys would move.`,
      {
        remedy: `Set "partitions: ${now}" and delete the topic. Tailrace then makes it anew and copies the table again.`,
      },
    );
  }
}

/** Kafka refuses a topic whose name differs from another's only in dots and underscores. */
function lookalike(name: string): string {
  return name.replaceAll('.', '_');
}
