import type { Change } from '../../change/change.ts';
import { hasCode, TailraceError } from '../../change/error.ts';
import { describeKey, keyOf } from '../../change/key.ts';
import { qualifiedName } from '../../change/table.ts';
import { VERSION_HEADER } from '../../clients/kafka/schema-history.ts';
import type { TopicWriter } from '../../clients/kafka/topic-writer.ts';
import { ByteWriter, Literal } from '../../formats/byte-writer.ts';
import type { Outlet, Placement } from '../../formats/messages/message.ts';

export interface Route {
  readonly writer: TopicWriter;
  /** Of the table's definition in the schema history. */
  readonly version?: Literal | undefined;
}

/** A message for a topic that has yet to be opened. */
interface Held {
  readonly topic: string;
  readonly key: Buffer | null;
  readonly value: ByteWriter | undefined;
  readonly headers: [name: string, value: ByteWriter | undefined][];
  readonly placement: Placement | undefined;
  change?: Change;
}

const VERSION = new Literal(VERSION_HEADER);

/** Lets an encoder write straight into the producer's batches. */
export class BatchOutlet implements Outlet {
  /** The time of sending, for all that is written next. */
  now = 0;
  /** If set, all goes to this partition. */
  partition: number | undefined;
  readonly #routes = new Map<string, Route>();
  readonly #held: Held[] = [];
  #topic: string | undefined;
  #route: Route | undefined;

  route(topic: string, route: Route): void {
    this.#routes.set(topic, route);
    this.#topic = undefined;
  }

  begin(topic: string, key: ByteWriter | undefined, hasValue: boolean, placement?: Placement): ByteWriter {
    if (topic !== this.#topic) this.#route = this.#routes.get((this.#topic = topic));
    if (this.#route) {
      const partition = this.partition ?? placement?.partition;
      return this.#route.writer.begin(key, hasValue, placement?.timestamp ?? this.now, partition);
    }
    const out = new ByteWriter(256);
    const value = hasValue ? out : undefined;
    this.#held.push({ topic, key: key ? Buffer.from(key.contents()) : null, value, headers: [], placement });
    return out;
  }

  header(name: Literal, hasValue: boolean): ByteWriter {
    if (this.#route) return this.#route.writer.header(name, hasValue);
    const out = new ByteWriter(64);
    this.#held.at(-1)!.headers.push([name.bytes.toString(), hasValue ? out : undefined]);
    return out;
  }

  end(change?: Change): void {
    if (!this.#route) return void (this.#held.at(-1)!.change = change);
    const { writer, version } = this.#route;
    if (version) writer.header(VERSION, true).literal(version);
    try {
      writer.end();
    } catch (error) {
      throw naming(change, error);
    }
  }

  /** Passes on the messages whose topics the rows themselves chose, and that were not open yet. */
  async release(open: (topic: string) => Promise<TopicWriter>): Promise<void> {
    for (const { topic, key, value, headers, placement, change } of this.#held.splice(0)) {
      if (!this.#routes.has(topic)) this.route(topic, { writer: await open(topic) });
      try {
        this.#routes.get(topic)!.writer.add({
          ...placement,
          key,
          value: value?.contents() ?? null,
          headers: headers.map(([name, content]) => [name, content?.contents() ?? null]),
        });
      } catch (error) {
        throw naming(change, error);
      }
    }
  }
}

function naming(change: Change | undefined, error: unknown): unknown {
  const row = change?.after ?? change?.before;
  if (!change || !row || !hasCode(error, 'rejected')) return error;
  const { table } = change;
  const what = `${qualifiedName(table)} (${describeKey(table, keyOf(table, row))})`;
  return new TailraceError('rejected', `Kafka cannot take a row of ${what}. ${error.message}`, {
    remedy: `${error.remedy ?? ''} Or leave the large column out with "exclude_columns".`.trim(),
  });
}
