import { createHash } from 'node:crypto';
import { qualifiedName, type Table } from '../../change/table.ts';

/** The server's limit is 255 bytes, and other names are made from this one. */
const LONGEST_NAME = 200;

/** `shop.public.products`, bent as little as the server's rules for names demand. */
export function defaultIndexName(prefix: string, table: Table): string {
  const name = `${prefix}.${qualifiedName(table)}`
    .toLowerCase()
    .replaceAll(/[\\/*?"<>|,#:\s]/g, '_')
    .replace(/^[-_.]+/, '');
  if (Buffer.byteLength(name) <= LONGEST_NAME) return name;
  const start = Array.from(name).slice(0, 40).join('');
  return `${start}.${createHash('sha256').update(name).digest('hex').slice(0, 16)}`;
}
