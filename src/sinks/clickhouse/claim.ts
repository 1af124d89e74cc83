import type { Change } from '../../change/change.ts';
import { TailraceError } from '../../change/error.ts';
import type { Claim, Records, Target } from '../../change/sink.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { Versions } from '../../change/version.ts';
import { storedTables } from './catalog.ts';
import { ClickHouse } from './client.ts';
import { Destination } from './destination.ts';
import { fitHistory } from './history-table.ts';
import { Linger } from './linger.ts';
import type { Options } from './options.ts';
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
  readonly #checkOwner: () => Promise<void>;
  readonly #versions: Versions;
  readonly #destinations = new Map<string, Destination>();
  readonly #waiting = new Set<Destination>();
  readonly #linger = new Linger(() => this.#send());
  #gatheredBytes = 0;
  #sendingBytes = 0;
  #lastSend: Promise<void> = Promise.resolve();

  constructor(options: Options, flow: string, lanes: readonly string[], epoch: number) {
    this.#client = new ClickHouse(options);
    this.#store = new WarehouseStore(this.#client, flow);
    this.#flow = flow;
    this.#keepsHistory = options.history;
    this.#checkOwner = () => this.#store.checkOwner(lanes, epoch);
    this.#versions = new Versions(epoch);
  }

  /** A block may be one batch or thousands, so the limit is on bytes: one block being sent, and the next. */
  get concurrency(): number {
    return this.#sendingBytes + this.#gatheredBytes >= 2 * BLOCK_BYTES ? 1 : Infinity;
  }

  async prepare(table: Table, previous: Table | undefined): Promise<Target> {
    await this.#checkOwner();
    const state = new StateTable(this.#client, this.#flow, table);
    const target = await state.fit(previous);
    const historyTypes = this.#keepsHistory ? await fitHistory(this.#client, table) : undefined;
    this.#destinations.set(qualifiedName(table), new Destination(this.#client, state, historyTypes));
    return target;
  }

  write(changes: readonly Change[]): Promise<void> {
    let destination: Destination | undefined;
    for (const change of changes) {
      if (change.table !== destination?.state.table) this.#waiting.add((destination = this.#destination(change.table)));
      this.#gatheredBytes += destination.add(change, this.#versions);
    }
    if (!destination) return Promise.resolve();
    const sent = this.#linger.sent();
    if (this.#gatheredBytes >= BLOCK_BYTES) this.hurry();
    return sent;
  }

  hurry(): void {
    this.#linger.hurry();
  }

  async save(records: Records): Promise<void> {
    await this.#check([...this.#destinations.values()]);
    await this.#store.put('record', records, this.#versions.next());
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
    return (this.#lastSend = this.#lastSend.then(async () => {
      await this.#check(destinations);
      for (const insert of inserts) await insert();
      this.#sendingBytes -= bytes;
    }));
  }

  async #check(destinations: readonly Destination[]): Promise<void> {
    const states = destinations.map(({ state }) => state);
    const expectations = states.map((state) => state.expectation());
    const [stored] = await Promise.all([
      storedTables(
        this.#client,
        states.map(({ name }) => name),
      ),
      this.#checkOwner(),
    ]);
    const changed = states.find(({ name }, at) => !expectations[at]!(stored.get(name)));
    if (changed)
      throw new TailraceError('unavailable', `${changed.name} was dropped, replaced or emptied in the warehouse.`);
  }
}
