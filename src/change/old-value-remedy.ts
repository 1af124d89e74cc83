import type { Column, Table } from './table.ts';

/** How to get a column's old value into the log. */
export function oldValueRemedy(table: Table, column: Column): string {
  if (column.generated && table.oldRow === 'whole') {
    return `${column.name} is generated, and is not logged. Use the columns that it is made from.`;
  }
  const name = [table.schema, table.name].map((part) => `"${part.replaceAll('"', '""')}"`).join('.');
  const statement =
    table.dialect === 'postgresql'
      ? `ALTER TABLE ${name} REPLICA IDENTITY FULL;`
      : "SET GLOBAL binlog_row_image = 'FULL';";
  return `Run: ${statement}\nIf this sink has run before, first let it pass the changes logged until then, without this setting.`;
}
