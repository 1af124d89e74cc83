import type { Change } from '../../change/change.ts';
import { changesKey } from '../../change/key.ts';
import { silentLogger, type Logger } from '../../change/logger.ts';
import type { Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { DOT } from '../ascii.ts';
import { ByteWriter, Literal } from '../byte-writer.ts';
import { compile, steady } from '../connect/datum.ts';
import { DebeziumEncoder } from '../debezium/encoder.ts';
import type { RowWriter } from '../json/write-row.ts';
import { jsonFormat, plainKeyWriter } from './json-format.ts';
import {
  HEADERS,
  OPS,
  unsentColumns,
  type Encoder,
  type Event,
  type Format,
  type Outlet,
  type Serializer,
} from './message.ts';
import type { MessageOptions } from './options.ts';
import { writeCommitMicros } from './source-block.ts';
import { topicName } from './topic.ts';

const ID = new Literal(HEADERS.id);
const REREAD = new Literal(HEADERS.reread);
const LEFT_OUT = new Literal(HEADERS.unsent);
const NEW_KEY = new Literal(HEADERS.newKey);
const OLD_KEY = new Literal(HEADERS.oldKey);

interface Plan {
  readonly table: Table;
  readonly topic: string;
  readonly serializer: Serializer;
  readonly writeLink: RowWriter;
}

/** `name` is the topic prefix. `format` replaces plain JSON; Debezium's own encodings take none. */
export function createEncoder(
  name: string,
  options: MessageOptions,
  format: Format = jsonFormat(name),
  log: Logger = silentLogger,
): Encoder {
  if (options.debezium) return new DebeziumEncoder(name, options.debezium, options.tombstones, log);
  const plans = new WeakMap<Table, Plan>();
  const key = new ByteWriter();
  const topicOf = (table: Table): string => topicName(name, table);

  function planOf(table: Table): Plan {
    let plan = plans.get(table);
    if (!plan) {
      const topic = topicOf(table);
      plans.set(table, (plan = { table, topic, serializer: format(table, topic), writeLink: plainKeyWriter(table) }));
    }
    return plan;
  }

  /** `part` counts the messages of one change. `other` is the row under the other key of a key change. */
  function send(outlet: Outlet, plan: Plan, event: Event, part: number, other?: Row): void {
    const { change, after } = event;
    const row = after ?? event.before;
    const isKeyed = row !== undefined && change.table.key.length > 0;
    const isTombstone = event.op === 'd' && part === 1;
    key.clear();
    if (isKeyed) plan.serializer.key(key, row);
    const value = outlet.begin(plan.topic, isKeyed ? key : undefined, !isTombstone);
    if (!isTombstone) plan.serializer.value(value, event);
    if (other) plan.writeLink(outlet.header(after ? OLD_KEY : NEW_KEY, true), other);
    writeId(outlet.header(ID, true), event, part);
    if (after) writeGaps(outlet, change, after);
    outlet.end(change);
    if (event.op === 'd' && part === 0 && isKeyed && options.tombstones) send(outlet, plan, event, 1, other);
  }

  return {
    topicOf,
    seesCommits: false,
    heartbeatMs: undefined,
    heartbeat() {},
    encode(changes, outlet) {
      const now = Date.now();
      let plan: Plan | undefined;
      for (const change of changes) {
        const { table, before, after } = change;
        if (plan?.table !== table) plan = planOf(table);
        if (changesKey(change)) {
          send(outlet, plan, { op: 'd', before, after: undefined, change, now }, 0, after);
          send(outlet, plan, { op: 'c', before: undefined, after, change, now }, 2, before);
        } else send(outlet, plan, { op: OPS[change.op], before, after, change, now }, 0);
      }
    },
  };
}

const writeIdStem = compile([
  steady(
    (
      out,
      {
        change: {
          transaction: { commit },
        },
      },
    ) => (typeof commit === 'string' ? out.ascii(commit) : out.integer(commit)),
  ),
  '-',
  writeCommitMicros,
  '-',
]);

/** Writes `eventId(change)`, and for all but a change's first message, the part. */
function writeId(out: ByteWriter, event: Event, part: number): void {
  writeIdStem(out, event);
  out.integer(event.change.ordinal);
  if (part === 0) return;
  out.byte(DOT);
  out.integer(part);
}

/** Names the columns that the log left out of the new row. */
function writeGaps(outlet: Outlet, change: Change, after: Row): void {
  const { table, reread } = change;
  if (reread?.length) outlet.header(REREAD, true).text(JSON.stringify(reread.map((at) => table.columns[at]!.name)));
  if (!after.isWhole()) outlet.header(LEFT_OUT, true).text(unsentColumns(change));
}
