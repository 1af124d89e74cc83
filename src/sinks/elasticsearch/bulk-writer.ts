import type { Change } from '../../change/change.ts';
import { TailraceError } from '../../change/error.ts';
import { changesKey, describeKey, keyOf } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { ByteWriter, Literal } from '../../formats/byte-writer.ts';
import { fencedError, guardItem, lostAlias, sendBulk, type ItemFailure } from './bulk-request.ts';
import { describeFault, type Cluster } from './cluster.ts';
import { writeId } from './document-id.ts';
import type { Documents } from './document.ts';
import type { Ownership } from './ownership.ts';

/** One physical index that a table's documents go to. */
export interface Destination {
  readonly alias: string;
  readonly uuid: string;
  readonly documents: Documents;
  /** A rebuild is about to replace it, perhaps for the very reason that it refuses some documents. */
  readonly outgoing: boolean;
}

const INDEX = new Literal('{"index":{"_id":');
const DELETE = new Literal('{"delete":{"_id":');
const VERSION = new Literal(',"version":');
// A document that someone else has edited once has the version of our next write, and is still to be overwritten.
const ACTION_END = new Literal(',"version_type":"external_gte"}}\n');
const NEWLINE = 0x0a;

/** One bulk request in the making. */
class Bulk {
  readonly out: ByteWriter;
  /** Of each item. */
  readonly destinations: Destination[] = [];
  readonly rows: Row[] = [];
  /** Whether each alias has an item that requires it. */
  readonly guarded = new Map<string, boolean>();

  constructor(out: ByteWriter) {
    this.out = out;
  }

  add(destination: Destination, row: Row, isDelete: boolean, version: string): void {
    const { out } = this;
    const { alias, documents } = destination;
    this.destinations.push(destination);
    this.rows.push(row);
    if (!this.guarded.get(alias)) this.guarded.set(alias, !isDelete);
    out.literal(isDelete ? DELETE : INDEX);
    writeId(out, documents.table, row);
    if (destination !== this.destinations[0]) out.ascii(`,"_index":"${alias}"`);
    out.literal(VERSION);
    out.ascii(version);
    out.literal(ACTION_END);
    if (isDelete) return;
    documents.write(out, row);
    out.byte(NEWLINE);
  }
}

/** Spreads keys over a few queues, each with one request under way. So no write ever overtakes an earlier one to its key. */
export class BulkWriter {
  readonly #cluster: Cluster;
  readonly #ownership: Ownership;
  readonly #queues: Promise<void>[];
  readonly #spareBuffers: ByteWriter[] = [];

  constructor(cluster: Cluster, ownership: Ownership, connections: number) {
    this.#cluster = cluster;
    this.#ownership = ownership;
    this.#queues = Array.from({ length: connections }, () => Promise.resolve());
  }

  async write(changes: readonly Change[], destinationsOf: (table: Table) => readonly Destination[]): Promise<void> {
    const bulks: (Bulk | undefined)[] = [];
    const add = (table: Table, row: Row, isDelete: boolean): void => {
      const queue = hashKey(table, row) % this.#queues.length;
      const bulk = (bulks[queue] ??= new Bulk(this.#spareBuffers.pop() ?? new ByteWriter()));
      const version = this.#ownership.nextVersion();
      for (const destination of destinationsOf(table)) bulk.add(destination, row, isDelete, version);
    };
    for (const change of changes) {
      const { table, before, after } = change;
      if (before && (!after || changesKey(change))) add(table, before, true);
      if (after) add(table, after, false);
    }
    await Promise.all(
      bulks.flatMap((bulk, queue) =>
        bulk ? [(this.#queues[queue] = this.#queues[queue]!.then(() => this.#send(bulk)))] : [],
      ),
    );
  }

  async #send(bulk: Bulk): Promise<void> {
    const { out, destinations, rows } = bulk;
    for (const [alias, isGuarded] of bulk.guarded) if (!isGuarded) out.text(guardItem(alias));
    const failures = await sendBulk(this.#cluster, destinations[0]!.alias, out.contents());
    if (!failures) {
      const at = rows.reduce((largest, row, next) => (row.size() > rows[largest]!.size() ? next : largest), 0);
      const remedy =
        'Raise http.max_content_length or the limit of a proxy, or leave large columns out with exclude_columns.';
      throw rejection(bulk, at, `it is the largest in a request of ${out.length} bytes, which is too large`, remedy);
    }
    for (const failure of failures) await this.#judge(bulk, failure);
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

function rejection({ destinations, rows }: Bulk, at: number, reason: string, remedy: string): TailraceError {
  const { table } = destinations[at]!.documents;
  const row = `${qualifiedName(table)} (${describeKey(table, keyOf(table, rows[at]!))})`;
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
