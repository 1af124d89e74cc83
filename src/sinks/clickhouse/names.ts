import type { Table } from '../../change/table.ts';

export const OWN_PREFIX = '_tailrace_';
export const VERSION = `${OWN_PREFIX}version`;
export const DELETED = `${OWN_PREFIX}deleted`;
export const LOADED_AT = `${OWN_PREFIX}loaded_at`;

export const ROWS_SUFFIX = '__rows';
export const HISTORY_SUFFIX = '__history';

/** ClickHouse leaves new parts to the page cache unless told otherwise, and the source forgets what we acknowledge. */
export const DURABLE = 'SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1';

/** The view that people query. ClickHouse has no schemas, so any but the usual one goes into the name. */
export function viewName({ schema, name, database }: Table): string {
  return schema === 'public' || schema === database ? name : `${schema}_${name}`;
}
