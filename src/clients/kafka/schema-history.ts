import { isDeepStrictEqual } from 'node:util';
import { TailraceError } from '../../change/error.ts';
import { keepsKey } from '../../change/layout-change.ts';
import type { Table } from '../../change/table.ts';
import type { SchemaIds } from '../../formats/avro/schema.ts';
import type { Cluster } from './cluster.ts';
import { Ledger, type LedgerView } from './ledger.ts';
import type { Producer } from './producer.ts';
import type { KafkaRecord } from './record.ts';
import type { TopicWriter } from './topic-writer.ts';

/** The header in which a record names the version of its table's definition. */
export const VERSION_HEADER = 'tailrace.schema';

const FORMAT = 1;

/** What a reader must know of a topic's records. */
export interface Contents {
  readonly table: Table;
  /** Absent for JSON. */
  readonly avro?: SchemaIds | undefined;
  /** No change is there twice. */
  readonly exactlyOnce: boolean;
  /** No change was sent before queries on the source could see it. */
  readonly visible: boolean;
}

export interface Definition extends Contents {
  readonly topic: string;
  readonly topicId: string;
  /** Grows with each definition of a topic. */
  readonly version: number;
  /** By partition, the offset before which lie all changes from before this definition. */
  readonly starts: readonly number[];
  /** In milliseconds since 1970. */
  readonly writtenAt: number;
}

/** Whether a row has the same key bytes under both, and so the same partition. */
export function spellsKeysAlike(
  earlier: Pick<Contents, 'table' | 'avro'>,
  later: Pick<Contents, 'table' | 'avro'>,
): boolean {
  return keepsKey(earlier.table, later.table) && earlier.avro?.key === later.avro?.key;
}

/** Every definition of every table under one name, which a Kafka sink writes and a Kafka source reads. */
export class SchemaHistory implements LedgerView {
  readonly ledger: Ledger;
  /** By change topic, oldest first. */
  readonly definitions = new Map<string, Definition[]>();
  /** The definition that each topic is being written in. */
  readonly #current = new Map<string, Definition>();

  constructor(cluster: Cluster, name: string) {
    this.ledger = new Ledger(cluster, `${name}.tailrace-schemas`, this);
  }

  clear(): void {
    this.definitions.clear();
  }

  apply({ value, offset }: KafkaRecord): void {
    if (!value) return;
    const definition = parseDefinition(value);
    if (definition) return this.#add(definition);
    throw new TailraceError('undecodable', `Topic ${this.ledger.topic} has no table definition at offset ${offset}.`, {
      remedy: 'If a newer Tailrace wrote it, upgrade this one. Nothing else may write to this topic.',
    });
  }

  /** The definition that a topic's records were being written in when its table had this layout. */
  lastFor({ topic }: TopicWriter, table: Table | undefined): Definition | undefined {
    const known = this.#ofTopic(topic.name, topic.id);
    return this.#current.get(topic.name) ?? known.findLast((old) => table && isSame(old.table, table)) ?? known.at(-1);
  }

  /**
   * The definition for a topic's records from now on, written to the history first if it is new. A replay meets the same
   * layouts again, and gives them their old versions, so that readers never take it for DDL.
   */
  async define(
    producer: Producer,
    writer: TopicWriter,
    contents: Contents,
    last: Definition | undefined,
  ): Promise<Definition> {
    const { name: topic, id: topicId } = writer.topic;
    const following = this.#ofTopic(topic, topicId).find(({ version }) => version > (last?.version ?? Infinity));
    let definition = [last, following].find((old) => old && isSame(old, { ...old, avro: undefined, ...contents }));
    if (!definition) {
      const starts = writer.outflows.map(({ offset }) => offset);
      const version = (this.definitions.get(topic)?.at(-1)?.version ?? 0) + 1;
      definition = { ...contents, topic, topicId, version, starts, writtenAt: Date.now() };
      const value = JSON.stringify({ format: FORMAT, ...definition });
      (await this.ledger.writer(producer)).add({ key: `${topic}:${version}`, value, partition: 0 });
      await producer.flush();
      this.#add(definition);
    }
    this.#current.set(topic, definition);
    return definition;
  }

  /** Leaves out those of an earlier topic of the same name. */
  #ofTopic(name: string, id: string): Definition[] {
    return this.definitions.get(name)?.filter(({ topicId }) => topicId === id) ?? [];
  }

  #add(definition: Definition): void {
    const { topic, topicId, version } = definition;
    const others = this.#ofTopic(topic, topicId).filter((old) => old.version !== version);
    this.definitions.set(
      topic,
      [...others, definition].sort((a, b) => a.version - b.version),
    );
  }
}

/** Members that are undefined do not survive JSON. */
export function isSame(one: object, other: object): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(one)), JSON.parse(JSON.stringify(other)));
}

function parseDefinition(value: Buffer): Definition | undefined {
  try {
    const { format, ...definition } = JSON.parse(value.toString()) as Definition & { format: number };
    return format === FORMAT && [definition.starts, definition.table.columns].every(Array.isArray)
      ? definition
      : undefined;
  } catch {
    return undefined;
  }
}
