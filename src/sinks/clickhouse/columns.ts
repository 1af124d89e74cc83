import { TailraceError } from '../../change/error.ts';
import type { Column, Table } from '../../change/table.ts';
import { comment, otherColumns, type StoredColumn } from './catalog.ts';
import { identifier, type ClickHouse } from './client.ts';
import { TEXT, warehouseType } from './column-types.ts';

/** A column as it is to be, and the stored one that becomes it. */
export interface Planned {
  readonly column: Column;
  readonly type: string;
  readonly isKey: boolean;
  readonly old: StoredColumn | undefined;
}

/** `asText` has the columns that met a value that their type cannot hold. One that became text stays so. */
export function plan(table: Table, pairs: Map<Column, StoredColumn>, asText: readonly Column[]): Planned[] {
  return table.columns.map((column, at) => {
    const old = pairs.get(column);
    const isKey = table.key.includes(at);
    const isText = asText.includes(column) || (old?.type === TEXT && old.nativeType === column.nativeType);
    return { column, old, isKey, type: isText ? TEXT : warehouseType(column.type, isKey) };
  });
}

export function definition({ column: { name, id, nativeType }, type, isKey }: Planned): string {
  return `${identifier(name)} ${isKey ? type : `Nullable(${type})`} COMMENT ${comment({ id, nativeType })}`;
}

/** Whether a stored column's values, type or note differ from the plan's. */
export function differs({ column, type, old }: Planned): boolean {
  return old !== undefined && (old.type !== type || old.id !== column.id || old.nativeType !== column.nativeType);
}

/**
 * Where a column is turning to text, SQL that spells ClickHouse's cast of an old value as the source would. Behind Kafka
 * no copy follows, and a key that is spelt otherwise would be another key.
 */
export function respelt({ column, type, old }: Planned, cast: string): string | undefined {
  if (type !== TEXT || !old || old.type === TEXT || old.nativeType !== column.nativeType) return undefined;
  const { kind } = column.type;
  if (kind === 'decimal') {
    const { scale = 0 } = column.type;
    return `if(${cast} = 'NaN', ${cast}, toDecimalString(toDecimal256OrZero(${cast}, ${scale}), ${scale}))`;
  }
  if (kind !== 'timestamp' && kind !== 'timestamptz') return undefined;
  const zone = kind === 'timestamptz' ? '+00' : '';
  return `if(match(${cast}, '[.][0-9]{6}$'), concat(replaceRegexpOne(${cast}, '[.]?0+$', ''), '${zone}'), ${cast})`;
}

/** Throws if the user has a column of a name that the source has taken. */
export async function refuseTakenNames(client: ClickHouse, table: string, planned: readonly Planned[]): Promise<void> {
  const wanted = planned.filter(({ column, old }) => old?.name !== column.name).map(({ column }) => column.name);
  const taken = wanted.length > 0 && (await otherColumns(client, table)).find((name) => wanted.includes(name));
  if (!taken) return;
  const rename = `RENAME COLUMN ${identifier(taken)} TO ${identifier(`own_${taken}`)}`;
  throw new TailraceError('setup', `The source has a column ${taken}, and ${table} has its own of that name.`, {
    remedy: `Rename the one in the warehouse: ALTER TABLE ${client.table(table)} ${rename}`,
  });
}

/** Renames, retypes and adds columns. A crash between two steps leaves notes from which the next plan goes on. */
export async function alterColumns(client: ClickHouse, name: string, planned: readonly Planned[]): Promise<void> {
  const alter = (action: string): Promise<void> => client.run(`ALTER TABLE ${client.table(name)} ${action}`);
  const renames = planned.filter(({ column, old }) => old && old.name !== column.name);
  // Two columns may have swapped names.
  const spare = ({ old }: Planned): string => identifier(`tailrace ${old!.id}`);
  for (const each of renames) {
    if (identifier(each.old!.name) !== spare(each))
      await alter(`RENAME COLUMN ${identifier(each.old!.name)} TO ${spare(each)}`);
  }
  for (const each of renames) await alter(`RENAME COLUMN ${spare(each)} TO ${identifier(each.column.name)}`);
  for (const each of planned) {
    if (!each.old) await alter(`ADD COLUMN ${definition(each)}`);
    else if (differs(each)) await alter(`MODIFY COLUMN ${definition(each)}`);
    const column = identifier(each.column.name);
    const text = respelt(each, column);
    if (text) await alter(`UPDATE ${column} = ${text} WHERE 1 SETTINGS mutations_sync = 1`);
  }
}
