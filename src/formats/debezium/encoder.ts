import { randomUUID } from 'node:crypto';
import { copyTransaction, stateChange, type Change } from '../../change/change.ts';
import { hasCode } from '../../change/error.ts';
import { changesKey } from '../../change/key.ts';
import type { Logger } from '../../change/logger.ts';
import type { Table } from '../../change/table.ts';
import { constant, datum } from '../connect/datum.ts';
import { envelope, NO_TRANSACTION } from '../messages/envelope.ts';
import { HEADERS, OPS, unsentColumns, type Encoder, type Event, type Outlet } from '../messages/message.ts';
import { sourceBlock, STRING } from '../messages/source-block.ts';
import { topicName } from '../messages/topic.ts';
import { isFork, senderOf, type Draft, type Header, type Sender } from './draft.ts';
import { whole } from './java.ts';
import type { DebeziumOptions } from './options.ts';
import { heartbeatDraft, isMessageTable, messageDraft } from './side-topics.ts';
import { TableData } from './table-data.ts';
import { isInTransaction, Transactions } from './transactions.ts';
import { transformChain } from './transforms/index.ts';

// What sets one kind of a table's messages apart from another, as bits.
const HAS_BEFORE = 1;
const HAS_AFTER = 2;
const COPIED = 4;
const TOMBSTONE = 8;
const KEY_CHANGE = 16;
const COUNTED = 32;
const PARTIAL = 64;
const UPDATE = 128;

interface Plan {
  readonly table: Table;
  readonly topic: string;
  readonly data: TableData;
  readonly senders: (Sender | undefined)[];
}

const NO_TABLE: Table = {
  dialect: 'postgresql',
  database: '',
  schema: '',
  name: 'heartbeat',
  columns: [],
  key: [],
  oldRow: 'key',
};

/** Writes what Debezium on Kafka Connect would. */
export class DebeziumEncoder implements Encoder {
  readonly seesCommits: boolean;
  readonly heartbeatMs: number | undefined;
  readonly #prefix: string;
  readonly #options: DebeziumOptions;
  readonly #tombstones: boolean;
  readonly #log: Logger;
  readonly #runId = randomUUID();
  readonly #plans = new WeakMap<Table, Plan>();
  readonly #messagePrefixes: RegExp;
  readonly #transform: ReturnType<typeof transformChain>;
  readonly #transactions: Transactions | undefined;

  constructor(prefix: string, options: DebeziumOptions, tombstones: boolean, log: Logger) {
    this.seesCommits = options.transactions;
    this.heartbeatMs = options.heartbeat_ms;
    this.#prefix = prefix;
    this.#options = options;
    this.#tombstones = tombstones;
    this.#log = log;
    this.#messagePrefixes = whole(options.message_prefixes, 'is');
    this.#transform = transformChain(options.transforms, log);
    const topic = this.#prefix + options.topic_delimiter + options.transaction_topic;
    this.#transactions = options.transactions ? new Transactions(topic, (draft) => this.#senderOf(draft)) : undefined;
  }

  topicOf(table: Table): string | undefined {
    const draft = this.#draft(this.#planOf(table), HAS_AFTER);
    try {
      const outcome = this.#transform(draft);
      return isFork(outcome) ? undefined : outcome?.topic;
    } catch (error) {
      // A transform that does not fit a table does no harm until that table changes.
      if (hasCode(error, 'config')) return undefined;
      throw error;
    }
  }

  encode(changes: readonly Change[], outlet: Outlet, midTransaction: boolean = false): void {
    const now = Date.now();
    for (const change of changes) {
      const { table, before, after } = change;
      if (isMessageTable(table) && !this.#messagePrefixes.test(after!.text(0)!)) continue;
      const plan = this.#planOf(table);
      const op = OPS[change.op];
      if (op === 'u' && this.#options.skip.includes(op)) continue;
      if (op === 'u' && changesKey(withKey(change, plan.data.keyColumns))) {
        this.#emit(outlet, plan, { op: 'd', before, after, change, now }, KEY_CHANGE | HAS_BEFORE);
        this.#emit(outlet, plan, { op: 'c', before, after, change, now }, KEY_CHANGE | HAS_AFTER);
      } else if (op !== 'u' || !this.#options.skip_unchanged || changesRow(change)) {
        const kind =
          (before ? HAS_BEFORE : 0) | (after ? HAS_AFTER : 0) | (op === 'u' ? UPDATE : op === 'r' ? COPIED : 0);
        this.#emit(outlet, plan, { op, before, after, change, now }, kind);
      }
    }
    if (!midTransaction) this.#transactions?.end(outlet);
  }

  heartbeat(outlet: Outlet): void {
    const change = stateChange('truncate', NO_TABLE, undefined, copyTransaction(), 0);
    const event = { op: 't', before: undefined, after: undefined, change, now: Date.now() } as const;
    this.#senderOf(heartbeatDraft(this.#prefix, this.#options))(outlet, event);
  }

  #emit(outlet: Outlet, plan: Plan, event: Event, basicKind: number): void {
    if (event.op !== 'r' && this.#options.skip.includes(event.op)) return;
    let kind = basicKind;
    if (kind & HAS_AFTER && !event.after!.isWhole()) kind |= PARTIAL;
    if (this.#transactions && isInTransaction(event.change)) {
      this.#transactions.count(outlet, event);
      kind |= COUNTED;
    }
    this.#sender(plan, kind)(outlet, event);
    if (event.op === 'd' && this.#tombstones) this.#sender(plan, kind | TOMBSTONE)(outlet, event);
  }

  #sender(plan: Plan, kind: number): Sender {
    return (plan.senders[kind] ??= this.#senderOf(this.#draft(plan, kind)));
  }

  #senderOf(draft: Draft): Sender {
    return senderOf(this.#transform(draft), this.#options);
  }

  #planOf(table: Table): Plan {
    let plan = this.#plans.get(table);
    if (!plan) {
      const topic = topicName(this.#prefix, table, this.#options.topic_delimiter);
      plan = { table, topic, data: new TableData(table, topic, this.#options, this.#log), senders: [] };
      this.#plans.set(table, plan);
    }
    return plan;
  }

  #draft({ table, topic, data }: Plan, kind: number): Draft {
    const is = (bit: number): boolean => (kind & bit) !== 0;
    const [hasBefore, hasAfter, copied] = [is(HAS_BEFORE), is(HAS_AFTER), is(COPIED)];
    const source = sourceBlock(
      this.#prefix,
      table,
      copied ? 'true' : this.#options.null_snapshot_flag ? null : 'false',
    );
    const transaction = is(COUNTED) ? this.#transactions!.block : NO_TRANSACTION;
    if (isMessageTable(table)) return messageDraft(this.#prefix, this.#options, source, transaction);

    const headers: Header[] = [];
    if (is(KEY_CHANGE)) {
      headers.push([hasAfter ? HEADERS.oldKey : HEADERS.newKey, data.key(hasAfter ? 'before' : 'after', false, true)!]);
    }
    if (this.#options.context_headers) {
      const context = {
        connectorLogicalName: this.#prefix,
        taskId: '0',
        connectorName: table.dialect,
        runId: this.#runId,
      };
      for (const [name, text] of Object.entries(context))
        headers.push([`__debezium.context.${name}`, constant(STRING, text)]);
    }
    if (is(PARTIAL))
      headers.push([HEADERS.unsent, datum(STRING, (out, { change }) => out.text(unsentColumns(change)))]);

    const op = copied ? 'r' : is(UPDATE) ? 'u' : hasAfter ? 'c' : hasBefore ? 'd' : 't';
    const [before, after] = [data.row('before', hasBefore, copied), data.row('after', hasAfter, copied)];
    return {
      topic,
      key: op === 't' ? undefined : data.key(hasAfter ? 'after' : 'before', copied),
      value: is(TOMBSTONE)
        ? undefined
        : envelope(data.schemaName('Envelope'), op, { before, after, source, transaction }),
      headers,
    };
  }
}

function withKey(change: Change, key: readonly number[]): Change {
  return key === change.table.key ? change : { ...change, table: { ...change.table, key } };
}

function changesRow({ table, before, after }: Change): boolean {
  if (table.oldRow !== 'whole' || !before) return true;
  return table.columns.some((_, column) => before.text(column) !== after!.text(column));
}
