import { randomUUID } from 'node:crypto';
import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import type { CheckpointStore, Records } from '../../change/sink.ts';
import type { Cluster } from '../../clients/kafka/cluster.ts';
import { Ledger, type LedgerView } from '../../clients/kafka/ledger.ts';
import { Producer } from '../../clients/kafka/producer.ts';
import type { KafkaRecord } from '../../clients/kafka/record.ts';
import type { TopicWriter } from '../../clients/kafka/topic-writer.ts';
import { namesOf } from './names.ts';
import type { Options } from './options.ts';

/** Names that start with it are the sink's own, and hidden from the pipeline. */
export const OWN = '#';
const OWNER = `${OWN}owner`;
const OWNER_HEADER = 'tailrace.owner';

/** The checkpoint as its owner writes it. */
export interface Ownership {
  /** Adds records to what the producer sends next. */
  add(records: Records): void;
  /** Throws `fenced` if another owner has been seen since. */
  check(): void;
}

/**
 * Keeps each record under the key `name/sink/record`. An owner first writes its token, then signs all its records with
 * it. A record signed by an earlier owner is ignored, so the checkpoint is safe even where the broker fences nobody.
 */
export class CheckpointTopic implements CheckpointStore, LedgerView {
  readonly #options: Options;
  readonly #prefix: string;
  readonly #ledger: Ledger;
  readonly #records = new Map<string, string>();
  /** Names whose last record was ignored. Compaction would keep just that one, so the owner writes them again. */
  readonly #shadowed = new Set<string>();

  constructor(cluster: Cluster, options: Options, context: FlowContext) {
    this.#options = options;
    this.#prefix = `${context.name}/${context.sinkName}/`;
    this.#ledger = new Ledger(cluster, namesOf(options, context).checkpointTopic, this);
  }

  async read(prefix: string): Promise<Map<string, string>> {
    await this.#ledger.catchUp();
    const isWanted = (name: string): boolean =>
      name.startsWith(prefix) && name.startsWith(OWN) === prefix.startsWith(OWN);
    return new Map([...this.#records].filter(([name]) => isWanted(name)));
  }

  async write(records: Records): Promise<void> {
    const producer = await Producer.open(this.#options);
    try {
      this.#add(await this.#ledger.writer(producer), records);
      await producer.flush();
    } finally {
      producer.close();
    }
  }

  /** Once the token is in, the broker refuses older producers here, and all that they wrote before has been read. */
  async own(producer: Producer): Promise<Ownership> {
    const token = randomUUID();
    const writer = await this.#ledger.writer(producer);
    this.#add(writer, { [OWNER]: token });
    await producer.commit();
    await this.#ledger.catchUp();
    if (this.#ledger.position < writer.outflows[0]!.offset) {
      throw new TailraceError('unavailable', `An open transaction holds up topic ${this.#ledger.topic}.`);
    }
    const check = (): void => {
      if (this.#records.get(OWNER) !== token) throw new TailraceError('fenced', 'Another process took this sink over.');
    };
    check();
    return {
      check,
      add: (records) => {
        const repairs = Object.fromEntries([...this.#shadowed].map((name) => [name, this.#records.get(name) ?? null]));
        this.#shadowed.clear();
        this.#add(writer, { ...repairs, ...records }, token);
      },
    };
  }

  clear(): void {
    this.#records.clear();
    this.#shadowed.clear();
  }

  apply(record: KafkaRecord): void {
    const key = record.key?.toString();
    if (!key?.startsWith(this.#prefix)) return;
    const name = key.slice(this.#prefix.length);
    const [signer, owner] = [record.header(OWNER_HEADER)?.toString(), this.#records.get(OWNER)];
    if (signer && owner && signer !== owner) return void this.#shadowed.add(name);
    this.#shadowed.delete(name);
    const { value } = record;
    if (value) this.#records.set(name, value.toString());
    else this.#records.delete(name);
  }

  #add(writer: TopicWriter, records: Records, token?: string): void {
    const headers = token ? [[OWNER_HEADER, token] as const] : [];
    for (const [name, value] of Object.entries(records)) {
      writer.add({ key: this.#prefix + name, value, headers, partition: 0 });
    }
  }
}
