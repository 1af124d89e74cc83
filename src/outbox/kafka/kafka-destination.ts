import { explain, hasCode, TailraceError } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import { repeat } from '../background.ts';
import { hold } from '../consume/hold.ts';
import { Retrier } from '../consume/retrier.ts';
import { keyHashOf, type Message } from '../message.ts';
import type { Destination } from '../relay/destination.ts';
import type { OutboxTable } from '../relay/outbox-table.ts';
import { relayNameOf } from '../relay/plan.ts';
import { sql } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';
import type { KafkaOptions } from './options.ts';
import { Publisher } from './publisher.ts';

/** How long a send that is under way may hold up a stop. */
const GRACE_MS = 3000;

/** Sends to Kafka. What the broker will never take is parked with the rest of its key, and the other keys flow. */
export class KafkaDestination implements Destination {
  readonly batchSize = 5000;
  readonly overlaps = true;
  readonly #store: Store;
  readonly #name: string;
  readonly #log: Logger;
  readonly #publisher: Publisher;
  readonly #retrier: Retrier;
  /** While false, no key was parked at the last look, and we have parked none since. */
  #mayHold = true;

  constructor(table: OutboxTable, options: KafkaOptions, log: Logger) {
    this.#store = table.store;
    this.#name = relayNameOf(table);
    this.#log = log;
    this.#publisher = new Publisher(options);
    const policy = { consumer: this.#name, attempts: 2, backoffMs: 1000, holdsKey: true, concurrency: 1, log };
    this.#retrier = new Retrier(this.#store, policy, async (letter) => {
      await this.#publisher.publishAll([letter.message]).catch((cause: unknown) => {
        throw hasCode(cause, 'rejected') ? cause : new TailraceError('unavailable', explain(cause), { cause });
      });
      await letter.remove(this.#store.run);
    });
  }

  async send(messages: readonly Message[], signal: AbortSignal, unbroken: boolean): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const hurry = (): void => void (timer = setTimeout(() => this.#publisher.abandon(), GRACE_MS));
    signal.addEventListener('abort', hurry);
    try {
      const unsent = await this.#publisher.publish(messages, unbroken && !this.#mayHold ? [] : await this.#heldKeys());
      for (const { message, error } of unsent) {
        this.#mayHold = true;
        const keyHash = keyHashOf(message);
        const entry = error
          ? await this.#retrier.sentence(message, keyHash, 2, explain(error))
          : { message, keyHash, attempts: 0, error: null, retryInMs: 0 };
        await hold(this.#store, this.#store.run, this.#name, entry);
      }
    } finally {
      signal.removeEventListener('abort', hurry);
      clearTimeout(timer);
    }
  }

  async takeOver(): Promise<void> {
    await this.#heldKeys();
  }

  tend(signal: AbortSignal): Promise<void> {
    return repeat(1000, () => this.runDue(signal), { signal, log: this.#log, subject: "The relay's retrier" });
  }

  async runDue(signal: AbortSignal): Promise<boolean> {
    return this.#mayHold && this.#retrier.runDue(signal);
  }

  close(): Promise<void> {
    this.#publisher.close();
    return Promise.resolve();
  }

  async #heldKeys(): Promise<string[]> {
    const { run, schema } = this.#store;
    const rows = await run(
      sql`SELECT DISTINCT key_hash AS hash FROM ${schema}.dead_letters WHERE consumer = ${this.#name}`,
    );
    this.#mayHold = rows.length > 0;
    return rows.map((row) => row.hash!);
  }
}
