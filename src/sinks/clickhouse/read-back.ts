import { copyTransaction, stateChange, type Change } from '../../change/change.ts';
import { Row } from '../../change/row.ts';
import type { Column } from '../../change/table.ts';
import { tabSeparatedRows } from '../../clients/tab-separated.ts';
import { canonicalFloat } from '../../formats/canonical-float.ts';
import { identifier, type ClickHouse } from './client.ts';
import { TEXT } from './column-types.ts';
import { DELETED } from './names.ts';
import type { StateTable } from './state-table.ts';

const floatOf = (text: string): number => Number(text.replace('inf', 'Infinity'));

export async function* readBack(client: ClickHouse, { name, table, types }: StateTable): AsyncIterable<Change[]> {
  const cells = table.columns.map((column, at) => canonical(column, types[at]!));
  const sql = `SELECT ${cells.join(', ')} FROM ${client.table(name)} FINAL WHERE ${DELETED} = 0 FORMAT TabSeparated`;
  const floatBits = table.columns.map(({ type }, at) =>
    type.kind === 'float' && types[at] !== TEXT ? type.bits : undefined,
  );
  const withFloats = (row: Row): Row =>
    Row.of(
      floatBits.map((bits, at) =>
        bits && row.start(at) >= 0 ? canonicalFloat(floatOf(row.text(at)!), bits) : row.slice(at),
      ),
    );
  const transaction = copyTransaction();
  for await (const rows of tabSeparatedRows(client.stream(sql), cells.length)) {
    yield (floatBits.some(Boolean) ? rows.map(withFloats) : rows).map((row) =>
      stateChange('read', table, row, transaction, 0),
    );
  }
}

function canonical({ name, type: { kind } }: Column, storedAs: string): string {
  const column = identifier(name);
  if (kind === 'bytes') return `concat('\\\\x', lower(hex(${column})))`;
  if (storedAs === TEXT) return column;
  if (kind === 'boolean') return `substring('ft', toUInt8(${column}) + 1, 1)`;
  const trimmed = `trim(TRAILING '.' FROM trim(TRAILING '0' FROM toString(${column})))`;
  if (kind === 'timestamp') return trimmed;
  return kind === 'timestamptz' ? `concat(${trimmed}, '+00')` : column;
}
