import type { Operation } from '../../change/change.ts';
import { NULL, UNSENT, type Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { CLOSE_BRACE, isDigit, QUOTE, ZERO } from '../ascii.ts';
import { Label } from '../json/label.ts';
import { rowReader, type ReadOptions } from '../json/read-row.ts';
import { JsonScanner } from '../json/scanner.ts';
import { OPS } from './message.ts';

/** What a message's value says. */
export interface Envelope {
  readonly op: Operation;
  /** Its missing members are unsent. */
  readonly before: Row | undefined;
  readonly after: Row | undefined;
  /** When the source committed it, in microseconds since 1970. */
  readonly time: number;
}

/** Reads one table's messages. Throws `undecodable`. */
export interface Decoder {
  /** A row in which nothing but the key is sent. */
  key(bytes: Buffer): Row;
  /** A column that `after` lacks becomes `missing`: by default, NULL. */
  value(bytes: Buffer, missing?: typeof NULL | typeof UNSENT): Envelope;
}

const OPERATIONS = new Map<string, Operation>(Object.entries(OPS).map(([op, letter]) => [letter, op as Operation]));

const LETTERS = Array.from({ length: 128 }, (_, byte) => OPERATIONS.get(String.fromCharCode(byte)));

const label = (name: string): Label => new Label(name);
const [BEFORE, AFTER, SOURCE, OP, MILLIS, MICROS] = [
  label('before'),
  label('after'),
  label('source'),
  label('op'),
  label('ts_ms'),
  label('ts_us'),
];

/** The inverse of `jsonFormat`. */
export function createDecoder(table: Table, options?: ReadOptions): Decoder {
  const readRow = rowReader(table, options);
  return {
    key(bytes) {
      const json = new JsonScanner(bytes);
      const row = readRow(json, UNSENT);
      return table.key.every((column) => row.start(column) >= 0) ? row : json.fail('every column of the key');
    },
    value(bytes, missing = NULL) {
      const json = new JsonScanner(bytes);
      let before: Row | undefined;
      let after: Row | undefined;
      let op: Operation | undefined;
      let time = 0;
      for (let more = json.firstMember(); more && json.peek(); more = json.nextMember()) {
        if (json.acceptLabel(BEFORE)) before = json.acceptNull() ? undefined : readRow(json, UNSENT);
        else if (json.acceptLabel(AFTER)) after = json.acceptNull() ? undefined : readRow(json, missing);
        else if (json.acceptLabel(SOURCE)) {
          const rest = before || after ? readRest(json) : undefined;
          if (rest && (rest.op === 'delete' ? before : after)) return { op: rest.op, before, after, time: rest.time };
          time = readTime(json);
        } else if (json.acceptLabel(OP)) op = OPERATIONS.get(json.string());
        else json.skipMember();
      }
      if (!op) return json.fail('an envelope with a known "op"');
      if (op !== 'truncate' && !(op === 'delete' ? before : after)) json.fail('an envelope with a row');
      return { op, before, after, time };
    },
  };
}

/** Where the last message had them, which is nearly always where the next one has. */
let timeFromStart = 0;
let opFromEnd = 0;

/**
 * Most of a message is what follows its rows, so the two values wanted from there are searched for, not walked to. Their
 * labels cannot lie inside a string, where a quote would be escaped. Returns nothing unless the order is the usual one.
 */
function readRest(json: JsonScanner): Pick<Envelope, 'op' | 'time'> | undefined {
  const { bytes, at: from } = json;
  if (!json.isLabelAt(MICROS, from + timeFromStart)) timeFromStart = bytes.indexOf(MICROS.bytes, from) - from;
  if (timeFromStart < 0) {
    timeFromStart = 0;
    return undefined;
  }
  if (!json.isLabelAt(OP, bytes.length - opFromEnd)) opFromEnd = bytes.length - bytes.lastIndexOf(OP.bytes);
  const timeAt = from + timeFromStart;
  const opAt = bytes.length - opFromEnd + OP.length;
  const op = LETTERS[bytes[opAt + 1]!];
  if (opAt < timeAt || bytes[opAt + 2] !== QUOTE || bytes[bytes.length - 1] !== CLOSE_BRACE) return undefined;
  let time = 0;
  for (let at = timeAt + MICROS.length; isDigit(bytes[at]); at++) time = 10 * time + (bytes[at]! - ZERO);
  return op && { op, time };
}

function readTime(json: JsonScanner): number {
  let time = 0;
  for (let more = json.firstMember(); more; more = json.nextMember()) {
    if (json.acceptLabel(MICROS)) time = Number(json.scalar()) || 0;
    // Debezium had only this before 2.6.
    else if (json.acceptLabel(MILLIS)) time = 1000 * Number(json.scalar()) || 0;
    else json.skipMember();
  }
  return time;
}
