import { TailraceError } from '../../change/error.ts';
import { pathOf, type Cluster, type Fault } from './cluster.ts';

export interface ItemFailure {
  /** The item's place in the request. */
  readonly at: number;
  readonly status: number;
  readonly fault: Fault;
}

interface BulkAnswer {
  readonly errors: boolean;
  readonly items: readonly Record<string, { readonly status: number; readonly error?: Fault }>[];
}

/** No key has this id. */
const GUARD_ID = 'tailrace:guard';

/**
 * An item that changes nothing, and fails if `alias` is gone. Deletes ignore `require_alias`, and a versioned one would
 * even create an index of that name, unless another item for it stands in the same request.
 */
export function guardItem(alias: string): string {
  return `${JSON.stringify({ update: { _index: alias, _id: GUARD_ID } })}\n{"doc":{}}\n`;
}

function post(cluster: Cluster, alias: string, body: Buffer | string, wanted: string): Promise<BulkAnswer | undefined> {
  return cluster.attempt<BulkAnswer>([413], 'POST', `${pathOf(alias)}/_bulk`, {
    query: { require_alias: true, filter_path: `error,${wanted}` },
    headers: { 'content-type': 'application/x-ndjson' },
    body,
  });
}

/** Like `sendBulk`, but spares the server an answer for each item, which takes a twentieth of its time. */
export async function storesAll(cluster: Cluster, alias: string, body: Buffer): Promise<boolean> {
  return (await post(cluster, alias, body, 'errors'))?.errors === false;
}

/** Sends items that go to `alias` unless they name another, and gives those that failed. Nothing if it is too large. */
export async function sendBulk(
  cluster: Cluster,
  alias: string,
  body: Buffer | string,
): Promise<ItemFailure[] | undefined> {
  const answer = await post(cluster, alias, body, 'errors,items.*.status,items.*.error');
  if (!answer?.errors) return answer && [];
  return answer.items.flatMap((item, at) => {
    const { status, error } = Object.values(item)[0]!;
    return error && error.type !== 'document_missing_exception' ? [{ at, status, fault: error }] : [];
  });
}

export function lostAlias({ fault }: ItemFailure): boolean {
  return fault.type === 'index_not_found_exception';
}

export function fencedError(): TailraceError {
  return new TailraceError('fenced', 'The search sink has a newer owner, or one of its indexes was deleted.');
}
