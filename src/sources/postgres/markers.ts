import type { Query } from '../../clients/postgres-session.ts';
import { parseLsn } from './position.ts';

export const MARKER_PREFIX = 'tailrace';

/** A `head` only shows how far the log has come. At a `mark` somebody waits, so readers check their catalog too. */
export type MarkerKind = 'head' | 'mark';

export interface Marker {
  readonly lsn: string;
  /** Above that of every transaction that had written before. */
  readonly xid: string;
}

/**
 * Commits a message to the log. Unlike reading the flush position, this covers asynchronous commits, and wakes an idle
 * stream.
 */
export async function writeMarker(query: Query, kind: MarkerKind): Promise<Marker> {
  const [marker] = await query<Marker>(
    'SELECT pg_logical_emit_message(true, $1, $2::text)::text AS lsn, pg_current_xact_id()::text AS xid',
    [MARKER_PREFIX, kind],
  );
  return { lsn: String(parseLsn(marker!.lsn)), xid: marker!.xid };
}
