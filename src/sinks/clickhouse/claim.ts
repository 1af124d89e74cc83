import type { Change } from '../../change/change.ts';
import { TailraceError } from '../../change/error.ts';
import { limit } from '../../change/limit.ts';
import type { Logger } from '../../change/logger.ts';
import type { Claim, Records, Target } from '../../change/sink.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { storedTables } from './catalog.ts';
import { ClickHouse } from './client.ts';
import { Destination } from './destination.ts';
import { fitHistory } from './history-table.ts';
import { Linger } from './linger.ts';
import type { Options } from './options.ts';
import { Ownership } from './ownership.ts';
import { readBack } from './read-back.ts';
import { StateTable } from './state-table.ts';
import { WarehouseStore } from './store.ts';

/** Rows are sent without waiting once they take this much. */
const BLOCK_BYTES = 8 << 20;

/** Every row carries a version, so the order in which inserts arrive does not matter, and an older owner's lose. */
export class WarehouseClaim implements Claim {
  readonly atomic: boolean = false;
  readonly #client: ClickHouse;
  readonly #store: WarehouseStore;
  readonly #flow: string;
  readonly #keepsHistory: boolean;
  readonly #ownership: Ownership;
  readonly #destinations = new Map<string, Destination>();
  readonly #waiting = new Set<Destination>();
  readonly #linger = new Linger(() => this.#send());
  /** In a backlog, blocks fill many times a second, and a checkpoint for each would be a part for each. */
  readonly #saveLinger = new Linger(async () => {});
  /** A save may come while a table is being prepared, and must not take that change for a stranger's. */
  readonly #inTurn = limit(1);
  #isBehind = false;
  #gatheredBytes = 0;
  #sendingBytes = 0;
  #lastSend: Promise<void> = Promise.resolve();

  constructor(options: Options, flow: string, lanes: readonly string[], epoch: number, log: Logger) {
    this.#client = new ClickHouse(options);
    this.#store = new WarehouseStore(this.#client, flow);
    this.#flow = flow;
    this.#keepsHistory = options.history;
    this.#ownership = new Ownership(this.#store, lanes, epoch, log);
  }

  /** A block may be one batch or thousands, so the limit is on bytes: one block being sent, and the next. */
  get concurrency(): number {
    return this.#sendingBytes + this.#gatheredBytes >= 2 * BLOCK_BYTES ? 1 : Infinity;
  }

  prepare(table: Table, previous: Table | undefined): Promise<Target> {
    const state = new StateTable(this.#client, this.#ownership, this.#flow, table);
    const fit = async (): Promise<Target> => {
      const target = await state.fit(previous);
      const historyTypes = this.#keepsHistory ? await fitHistory(this.#client, table) : undefined;
      this.#destinations.set(qualifiedName(table), new Destination(this.#client, this.#ownership, state, historyTypes));
      return target;
    };
    return this.#inTurn(() => this.#ownership.altering(state.name, fit));
  }

  write(changes: readonly Change[]): Promise<void> {
    let destination: Destination | undefined;
    for (const change of changes) {
      if (change.table !== destination?.state.table) this.#waiting.add((destination = this.#destination(change.table)));
      this.#gatheredBytes += destination.add(change);
    }
    if (!destination) return Promise.resolve();
    const sent = this.#linger.sent();
    if (this.#gatheredBytes >= BLOCK_BYTES) this.#linger.hurry();
    return sent;
  }

  hurry(): void {
    this.#linger.hurry();
    this.#saveLinger.hurry();
  }

  async save(records: Records): Promise<void> {
    if (this.#isBehind) await this.#saveLinger.sent();
    await this.#inTurn(async () => {
      const states = Array.from(this.#destinations.values(), ({ state }) => state);
      // What was written while another process rebuilt a table may be in the old one, which shows only afterwards.
      await this.#ownership.check(states.map(({ name }) => name));
      await this.#check(states);
    });
    await this.#store.put('record', records, this.#ownership.versions.next());
  }

  readBack(table: Table): AsyncIterable<readonly Change[]> {
    return readBack(this.#client, this.#destination(table).state);
  }

  async release(): Promise<void> {
    const closed = this.#client.close();
    // What still lingers now fails.
    this.hurry();
    await closed.catch(() => {});
  }

  #destination(table: Table): Destination {
    return this.#destinations.get(qualifiedName(table))!;
  }

  /** One send at a time, and none after one has failed. */
  #send(): Promise<void> {
    const destinations = [...this.#waiting];
    const inserts = destinations.map((destination) => destination.take());
    const bytes = this.#gatheredBytes;
    this.#waiting.clear();
    this.#gatheredBytes = 0;
    this.#sendingBytes += bytes;
    this.#isBehind = bytes >= BLOCK_BYTES;
    if (!this.#isBehind) this.#saveLinger.hurry();
    return (this.#lastSend = this.#lastSend.then(async () => {
      await this.#check(destinations.map(({ state }) => state));
      for (const insert of inserts) await insert();
      this.#sendingBytes -= bytes;
    }));
  }

  async #check(states: readonly StateTable[]): Promise<void> {
    const expectations = states.map((state) => state.expectation());
    const stored = await storedTables(
      this.#client,
      states.map(({ name }) => name),
    );
    const changed = states.find(({ name }, at) => !expectations[at]!(stored.get(name)));
    if (!changed) return;
    // Failing has the partitions shared out again, which would interrupt a process that is still at work on the table.
    await this.#ownership.check([changed.name]);
    throw new TailraceError('unavailable', `${changed.name} was dropped, replaced or emptied in the warehouse.`);
  }
}
