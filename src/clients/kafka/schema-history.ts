import { isDeepStrictEqual } from 'node:util';
import { TailraceError } from '../../change/error.ts';
import type { Table } from '../../change/table.ts';
import type { Cluster } from './cluster.ts';
import { Ledger, type LedgerView } from './ledger.ts';
import type { Producer } from './producer.ts';
import type { KafkaRecord } from './record.ts';

/** The header in which a record names the version of its table's definition. */
export const VERSION_HEADER = 'tailrace.schema';

const FORMAT = 1;

export interface Definition {
  /** Counts from 1 for each topic. */
  readonly version: number;
  readonly table: Table;
  /** Where the history holds it. */
  readonly offset: number;
}

/** Every definition of every table under one name, which a Kafka sink writes and a Kafka source reads. */
export class SchemaHistory implements LedgerView {
  readonly ledger: Ledger;
  /** By change topic, oldest first. */
  readonly definitions = new Map<string, Definition[]>();
  /** The version that each topic is being written in. */
  readonly #current = new Map<string, number>();

  constructor(cluster: Cluster, name: string) {
    this.ledger = new Ledger(cluster, `${name}.tailrace-schemas`, this);
  }

  clear(): void {
    this.definitions.clear();
  }

  apply({ value, offset }: KafkaRecord): void {
    if (!value) return;
    const entry = parseEntry(value);
    if (!entry) {
      throw new TailraceError(
        'undecodable',
        `Topic ${this.ledger.topic} has no table definition at offset ${offset}.`,
        {
          remedy: 'If a newer Tailrace wrote it, upgrade this one. Nothing else may write to this topic.',
        },
      );
    }
    this.#add(entry.topic, { version: entry.version, table: entry.table, offset });
  }

  /**
   * The version for a topic's records from now on, written to the history first if it is new. A replay meets the same
   * layouts again, and gives them their old versions, so that readers never take it for DDL.
   */
  async versionOf(producer: Producer, topic: string, table: Table, previous: Table | undefined): Promise<number> {
    const known = this.definitions.get(topic) ?? [];
    const current = this.#current.get(topic) ?? known.findLast((old) => isSame(old.table, previous ?? table))?.version;
    const again = known.find(
      (old) => current && [current, current + 1].includes(old.version) && isSame(old.table, table),
    );
    const version = again?.version ?? (known.at(-1)?.version ?? 0) + 1;
    this.#current.set(topic, version);
    if (again) return version;
    const writer = await this.ledger.writer(producer);
    writer.add({
      key: `${topic}:${version}`,
      value: JSON.stringify({ format: FORMAT, topic, version, table }),
      partition: 0,
    });
    await producer.flush();
    this.#add(topic, { version, table, offset: writer.outflows[0]!.offset - 1 });
    return version;
  }

  #add(topic: string, definition: Definition): void {
    const others = this.definitions.get(topic)?.filter(({ version }) => version !== definition.version) ?? [];
    this.definitions.set(
      topic,
      [...others, definition].sort((a, b) => a.version - b.version),
    );
  }
}

/** Members that are undefined do not survive JSON. */
function isSame(one: Table, other: Table): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(one)), JSON.parse(JSON.stringify(other)));
}

function parseEntry(value: Buffer): { topic: string; version: number; table: Table } | undefined {
  try {
    const entry = JSON.parse(value.toString()) as { format: number; topic: string; version: number; table: Table };
    return entry.format === FORMAT && Array.isArray(entry.table.columns) ? entry : undefined;
  } catch {
    return undefined;
  }
}
