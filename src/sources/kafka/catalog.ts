import type { FlowContext } from '../../change/context.ts';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { Cluster, Topic } from '../../clients/kafka/cluster.ts';
import { SchemaHistory, type Definition } from '../../clients/kafka/schema-history.ts';
import { keyless } from './feed.ts';
import type { Options } from './options.ts';

/** A sink that is starting up publishes its tables one by one, within about this long of each other. */
const SETTLING_MS = 10_000;

/** Which topics a flow reads: those that the schema history names or, where there is none, Debezium's under the name. */
export class Catalog {
  readonly history: SchemaHistory;
  readonly #prefix: string;
  readonly #cluster: Cluster;
  readonly #options: Options;
  readonly #context: FlowContext;

  constructor(cluster: Cluster, options: Options, context: FlowContext) {
    this.#prefix = options.topic_prefix ?? context.name;
    this.history = new SchemaHistory(cluster, this.#prefix);
    this.#cluster = cluster;
    this.#options = options;
    this.#context = context;
  }

  get isOurs(): boolean {
    return this.history.definitions.size > 0;
  }

  /** Empty for a topic of Debezium's. */
  definitionsOf(topic: string): readonly Definition[] {
    return this.history.definitions.get(topic) ?? [];
  }

  /** Changes when the topic is replaced, or its history begins anew. */
  identityOf({ name, id }: Topic): string {
    return `${id} ${this.definitionsOf(name)[0]?.writtenAt}`;
  }

  /** As of now, by name. */
  async topics(): Promise<Topic[]> {
    await this.history.ledger.catchUp();
    const found = this.isOurs
      ? await this.#cluster.topics(this.#latest().map(({ topic }) => topic))
      : await this.#debeziums();
    const isDefined = ({ name, id }: Topic): boolean => (this.definitionsOf(name)[0]?.topicId ?? id) === id;
    return [...found.values()].filter(isDefined).sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Throws if the sink cannot be fed from these topics. */
  check(topics: readonly Topic[]): void {
    const { selection } = this.#context;
    const latest = this.#latest();
    try {
      if (this.isOurs) selection.check(latest.map(({ table }) => table));
    } catch (error) {
      const all = [...this.history.definitions.values()].flat();
      if (all.every(({ writtenAt }) => Date.now() - writtenAt > SETTLING_MS)) throw error;
      throw new TailraceError('unavailable', messageOf(error));
    }
    if (topics.length === 0) {
      throw new TailraceError('unavailable', `Kafka has no change topics under the name ${this.#prefix} yet.`, {
        remedy: 'Run a Kafka sink whose name or topic_prefix this is, or set "topic_prefix" under "source".',
      });
    }
    if (this.#options.sink?.needsVisible && !(this.isOurs && latest.every(({ visible }) => visible))) {
      throw new TailraceError(
        'config',
        'A cache must not hear of a change before queries see it, and these topics may tell sooner.',
        {
          remedy: 'Set "await_visible: true" on the Kafka sink that writes them, or feed the cache from the database.',
        },
      );
    }
    const unsafe = latest.find(({ table, exactlyOnce }) => table.key.length === 0 && !exactlyOnce);
    const remedy = 'Give it a key, list it in "exclude_tables", or set "delivery: exactly-once" on the Kafka sink.';
    if (unsafe) throw keyless(unsafe.table, remedy);
  }

  #latest(): Definition[] {
    const latest = Array.from(this.history.definitions.values(), (definitions) => definitions.at(-1)!);
    return latest.filter(({ table }) => this.#context.selection.includes(table));
  }

  async #debeziums(): Promise<Map<string, Topic>> {
    const [prefix, { selection }] = [this.#prefix, this.#context];
    const topics = await this.#cluster.topics();
    if (topics.has(this.history.ledger.topic)) return new Map();
    for (const topic of topics.keys()) {
      const [schema, name, ...more] = topic.startsWith(`${prefix}.`) ? topic.slice(prefix.length + 1).split('.') : [];
      if (!schema || !name || more.length > 0 || !selection.includes({ schema, name })) topics.delete(topic);
    }
    return topics;
  }
}
