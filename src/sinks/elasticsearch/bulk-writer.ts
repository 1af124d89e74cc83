import type { Change } from '../../change/change.ts';
import { TailraceError } from '../../change/error.ts';
import { changesKey, describeKey } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { ByteWriter } from '../../formats/byte-writer.ts';
import { Bulk, type Destination } from './bulk-body.ts';
import { fencedError, guardItem, lostAlias, sendBulk, storesAll, type ItemFailure } from './bulk-request.ts';
import { describeFault, type Cluster } from './cluster.ts';
import type { Ownership } from './ownership.ts';

export type { Destination };

/** Large enough for the server to be at its quickest, and under the megabyte that proxies allow by default. */
const BULK_BYTES = 768 << 10;

interface Queue {
  /** The last request, while it takes more items. */
  open: Bulk | undefined;
  sent: Promise<void>;
}

/**
 * Spreads keys over a few queues, each with one request under way, so no write ever overtakes an earlier one to its key.
 * A queue's next request gathers the writes that come meanwhile.
 */
export class BulkWriter {
  readonly #cluster: Cluster;
  readonly #ownership: Ownership;
  readonly #queues: Queue[];
  readonly #spareBuffers: ByteWriter[] = [];
  #pendingBytes = 0;

  constructor(cluster: Cluster, ownership: Ownership, connections: number) {
    this.#cluster = cluster;
    this.#ownership = ownership;
    this.#queues = Array.from({ length: connections }, () => ({ open: undefined, sent: Promise.resolve() }));
  }

  /** Each queue has a request under way, and the next is ready. */
  get isFull(): boolean {
    return this.#pendingBytes >= 2 * BULK_BYTES * this.#queues.length;
  }

  async write(changes: readonly Change[], destinationsOf: (table: Table) => readonly Destination[]): Promise<void> {
    for (const change of changes) {
      const { table, before, after } = change;
      if (before && (!after || changesKey(change))) this.#add(table, before, true, destinationsOf(table));
      if (after) this.#add(table, after, false, destinationsOf(table));
    }
    // An await would keep the changes alive.
    return Promise.all(this.#queues.map(({ sent }) => sent)).then(() => {});
  }

  #add(table: Table, row: Row, isDelete: boolean, destinations: readonly Destination[]): void {
    const queue = this.#queues[hashKey(table, row) % this.#queues.length]!;
    const bulk = queue.open ?? this.#open(queue);
    const sizeBefore = bulk.out.length;
    try {
      for (const destination of destinations) bulk.add(destination, row, isDelete);
    } catch (error) {
      bulk.fault = error;
      throw error;
    }
    this.#pendingBytes += bulk.out.length - sizeBefore;
    if (bulk.out.length >= BULK_BYTES) queue.open = undefined;
  }

  #open(queue: Queue): Bulk {
    const bulk = (queue.open = new Bulk(this.#spareBuffers.pop() ?? new ByteWriter(), this.#ownership.nextVersion()));
    queue.sent = queue.sent.then(() => {
      if (queue.open === bulk) queue.open = undefined;
      return this.#send(bulk);
    });
    // A write that fails half-way waits for none of its requests.
    queue.sent.catch(() => {});
    return bulk;
  }

  async #send(bulk: Bulk): Promise<void> {
    const { out, destinations, fault } = bulk;
    if (fault) throw fault;
    const size = out.length;
    for (const [alias, isGuarded] of bulk.guarded) if (!isGuarded) out.text(guardItem(alias));
    const { alias } = destinations[0]!;
    // If an item fails, as a guard always does, the request is sent again to learn which.
    const isStored = out.length === size && (await storesAll(this.#cluster, alias, out.contents()));
    const failures = isStored ? [] : await sendBulk(this.#cluster, alias, out.contents());
    if (!failures) {
      const remedy =
        'Raise http.max_content_length or the limit of a proxy, or leave large columns out with exclude_columns.';
      const reason = `it is the largest in a request of ${out.length} bytes, which is too large`;
      throw rejection(bulk, bulk.largestItem(), reason, remedy);
    }
    for (const failure of failures) await this.#judge(bulk, failure);
    this.#pendingBytes -= size;
    out.clear();
    this.#spareBuffers.push(out);
  }

  async #judge(bulk: Bulk, failure: ItemFailure): Promise<void> {
    const { at, status, fault } = failure;
    // A guard has no destination. The deletes that it stands for fail with it.
    const destination = bulk.destinations[at];
    const error = lostAlias(failure) ? fencedError() : this.#cluster.error(status, fault);
    const isRefused = status === 400 && error.code === 'setup';
    if (!destination || (destination.outgoing && (isRefused || lostAlias(failure)))) return;
    // Our writes come in order, so the higher version is a newer owner's or a stranger's.
    if (status === 409) await this.#ownership.forget(destination.uuid);
    if (!isRefused) throw error;
    const remedy =
      'Correct "mappings" or "embed_json" under "indexes", or exclude the column. If you made the index yourself, replace it with a corrected one.';
    throw rejection(bulk, at, describeFault(fault), remedy);
  }
}

function rejection(bulk: Bulk, at: number, reason: string, remedy: string): TailraceError {
  const { table } = bulk.destinations[at]!.documents;
  const row = `${qualifiedName(table)} (${describeKey(table, bulk.keyAt(at))})`;
  return new TailraceError('rejected', `The search server refuses a row of ${row}: ${reason}`, { remedy });
}

/** FNV-1a. */
function hashKey({ key }: Table, row: Row): number {
  let hash = 0x811c9dc5 | 0;
  for (const column of key) {
    for (let at = row.start(column), end = row.end(column); at < end; at++)
      hash = Math.imul(hash ^ row.bytes[at]!, 0x01000193);
  }
  return hash >>> 8;
}
