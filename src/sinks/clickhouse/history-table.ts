import { pairColumns } from '../../change/column-pairs.ts';
import type { Column, Table } from '../../change/table.ts';
import { storedColumns } from './catalog.ts';
import { identifier, type ClickHouse } from './client.ts';
import { TEXT, widens } from './column-types.ts';
import { alterColumns, plan, refuseTakenNames } from './columns.ts';
import { DURABLE, HISTORY_SUFFIX, LOADED_AT, OWN_PREFIX, VERSION, viewName } from './names.ts';

/** What a history's row has besides the source's columns, in the order in which it is written. */
export const HISTORY_COLUMNS: Readonly<Record<string, string>> = {
  [VERSION]: 'UInt64 CODEC(Delta, LZ4)',
  [`${OWN_PREFIX}operation`]: 'LowCardinality(String)',
  [`${OWN_PREFIX}committed_at`]: `DateTime64(6, 'UTC')`,
  [`${OWN_PREFIX}commit`]: 'String',
  [`${OWN_PREFIX}ordinal`]: 'UInt64',
  [`${OWN_PREFIX}key`]: 'String',
  [`${OWN_PREFIX}unsent`]: 'Array(String)',
};

export const historyName = (table: Table): string => viewName(table) + HISTORY_SUFFIX;

/** Makes the history table fit, and returns each column's type. Nothing can copy a history again, so no step loses a value. */
export async function fitHistory(client: ClickHouse, table: Table, asText: readonly Column[] = []): Promise<string[]> {
  const name = historyName(table);
  const own = Object.entries(HISTORY_COLUMNS).map((column) => column.join(' '));
  // A change that is sent again after a crash replaces its first row.
  const event = ['committed_at', 'commit', 'ordinal', 'operation', 'key'].map((part) => OWN_PREFIX + part);
  await client.run(`
    CREATE TABLE IF NOT EXISTS ${client.table(name)} (${own.join(', ')}, ${LOADED_AT} DateTime64(3, 'UTC') DEFAULT now64(3))
    ENGINE = ReplacingMergeTree(${VERSION}) ORDER BY (${event.join(', ')}) ${DURABLE}`);

  const stored = await storedColumns(client, name);
  const planned = plan(table, pairColumns(table.columns, stored), asText).map((each) => ({
    ...each,
    isKey: false,
    type: !each.old || widens(each.old.type, each.type) ? each.type : TEXT,
  }));
  await refuseTakenNames(client, name, planned);
  for (const dropped of stored.filter((each) => !planned.some(({ old }) => old === each))) {
    if (!table.columns.some((column) => column.name === dropped.name)) continue;
    const aside = identifier(`${dropped.name}_${dropped.id}`);
    await client.run(`ALTER TABLE ${client.table(name)} RENAME COLUMN ${identifier(dropped.name)} TO ${aside}`);
  }
  await alterColumns(client, name, planned);
  return planned.map(({ type }) => type);
}
