import { styleText } from 'node:util';
import { eventId, type Change, type Operation } from '../../change/change.ts';
import type { Row } from '../../change/row.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { Literal, type ByteWriter } from '../../formats/byte-writer.ts';
import { plainMembers, rowWriter } from '../../formats/json/write-row.ts';

interface Plan {
  readonly start: Literal;
  readonly row: (out: ByteWriter, row: Row) => void;
}

const MAX_READABLE_CELL = 80;
const COLOURS = {
  insert: 'green',
  read: 'green',
  update: 'yellow',
  delete: 'red',
  truncate: 'red',
} as const satisfies Record<Operation, string>;
const plans = new WeakMap<Table, Plan>();

/** `{"table":"public.orders","op":"insert","id":"…","before":null,"after":{…}}` */
export function writeJsonLine(out: ByteWriter, change: Change): void {
  const { table, before, after, reread } = change;
  let plan = plans.get(table);
  if (!plan) {
    plan = {
      start: new Literal(`{"table":${JSON.stringify(qualifiedName(table))}`),
      row: rowWriter(plainMembers(table)),
    };
    plans.set(table, plan);
  }
  out.literal(plan.start);
  out.ascii(`,"op":"${change.op}","id":"${eventId(change)}","before":`);
  if (before) plan.row(out, before);
  out.ascii(before ? ',"after":' : 'null,"after":');
  if (after) plan.row(out, after);
  else out.ascii('null');
  if (reread) out.text(`,"reread":${JSON.stringify(reread.map((column) => table.columns[column]!.name))}`);
  out.ascii('}\n');
}

/** `12:00:01 update public.orders id=7 status=new→paid` */
export function writeReadableLine(out: ByteWriter, { op, table, before, after, transaction }: Change): void {
  const cells = table.columns.flatMap(({ name }, column) => {
    const [old, now] = [before, after].map((row) => row?.text(column));
    const versions = old === now ? [now] : [old, now];
    const shown = versions
      .filter((text) => text !== undefined)
      .map((text) => (text === null ? 'NULL' : printable(text)));
    return shown.length > 0 ? [styleText('dim', `${printable(name)}=`) + shown.join('→')] : [];
  });
  const time = new Date(transaction.time / 1000).toTimeString().slice(0, 8);
  const heading = [
    styleText('dim', time),
    styleText(COLOURS[op], op),
    styleText('bold', printable(qualifiedName(table))),
  ];
  out.text(`${[...heading, ...cells].join(' ')}\n`);
}

/** A value must not be able to move the cursor, or pass for another line. */
function printable(text: string): string {
  const short = text.length > MAX_READABLE_CELL ? `${text.slice(0, MAX_READABLE_CELL)}…` : text;
  return short.replaceAll(/\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`);
}
