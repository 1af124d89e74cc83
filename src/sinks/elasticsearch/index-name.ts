import { createHash } from 'node:crypto';
import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { feederOf, type IndexOptions, type Options } from './options.ts';

/** The server's limit is 255 bytes, and other names are made from this one. */
const LONGEST_NAME = 200;

/** The index that a table or a view feeds, by the name that searches use. */
export function indexOf(
  table: Table,
  { indexes }: Options,
  { name: prefix, selection }: FlowContext,
): [name: string, options: Partial<IndexOptions>] {
  const named = Object.entries(indexes).filter((entry) => selection.names(feederOf(entry), table));
  if (named.length <= 1) return named[0] ?? [defaultIndexName(prefix, table), {}];
  throw new TailraceError('config', `${qualifiedName(table)} feeds ${named.length} indexes.`, {
    remedy: 'Give each of them a sink or a view of its own.',
  });
}

/** Leads to the index that a rebuild is filling. */
export function nextAliasOf(name: string): string {
  return `tailrace.next.${name}`;
}

/** `shop.public.products`, bent as little as the server's rules for names demand. */
function defaultIndexName(prefix: string, table: Table): string {
  const name = `${prefix}.${qualifiedName(table)}`
    .toLowerCase()
    .replaceAll(/[\\/*?"<>|,#:\s]/g, '_')
    .replace(/^[-_.]+/, '');
  if (Buffer.byteLength(name) <= LONGEST_NAME) return name;
  const start = Array.from(name).slice(0, 40).join('');
  return `${start}.${createHash('sha256').update(name).digest('hex').slice(0, 16)}`;
}
