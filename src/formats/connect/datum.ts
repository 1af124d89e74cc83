import { Literal, type ByteWriter } from '../byte-writer.ts';
import type { ValueWriter } from '../json/write-value.ts';
import type { Event } from '../messages/message.ts';
import type { Schema } from './schema.ts';

export type EventWriter = (out: ByteWriter, event: Event) => void;

/** A cell of the event's old or new row. */
export interface CellPiece {
  readonly side: 'before' | 'after';
  readonly column: number;
  readonly write: ValueWriter;
  /** The JSON for a cell that is NULL or unsent. */
  readonly absent: Literal;
}

/** A stretch of JSON: fixed text, or something that depends on the event. */
export type Piece = string | EventWriter | CellPiece;

/**
 * Stands for a value that each event will supply. Envelopes are put together, and transforms take them apart, in this
 * form and only once; `compile` then leaves just the copying of bytes to do for each row.
 */
export interface Datum {
  readonly schema: Schema;
  readonly json: readonly Piece[];
  /** Those of a struct that is not null. */
  readonly fields?: ReadonlyMap<string, Datum>;
}

export function datum(schema: Schema, ...json: Piece[]): Datum {
  return { schema, json };
}

export function constant(schema: Schema, value: string | number | null): Datum {
  return datum(schema, JSON.stringify(value));
}

export function isNull({ json }: Datum): boolean {
  return json.length === 1 && json[0] === 'null';
}

export function struct(schema: Omit<Schema, 'type'>, members: Iterable<readonly [string, Datum]>): Datum {
  const fields = new Map(members);
  const entries = [...fields];
  const json = entries.flatMap(([name, field], at) => [`${at ? ',' : ''}${JSON.stringify(name)}:`, ...field.json]);
  return {
    schema: { ...schema, type: 'struct', fields: entries.map(([field, member]) => ({ ...member.schema, field })) },
    json: ['{', ...json, '}'],
    fields,
  };
}

/** What a writer's bytes depend on, besides the event's `now`. Each includes those before it. */
const CAUSES = ['origin', 'transaction', 'offset'] as const;
type Cause = (typeof CAUSES)[number];

const causes = new WeakMap<EventWriter, Cause>();

/** Marks a writer whose bytes are the same for many events in a row. */
export function steady(write: EventWriter, cause: Cause = 'transaction'): EventWriter {
  causes.set(write, cause);
  return write;
}

/** Most of an envelope is the same throughout a transaction, so each such stretch becomes one copy. */
export function compile(pieces: readonly Piece[]): EventWriter {
  const causeOf = (piece: Piece): Cause | undefined => (typeof piece === 'function' ? causes.get(piece) : undefined);
  const merged: Piece[] = [];
  for (let start = 0, end = 0; start < pieces.length; start = ++end) {
    while (end < pieces.length && (typeof pieces[end] === 'string' || causeOf(pieces[end]!))) end++;
    const stretch = pieces.slice(start, end);
    const cause = CAUSES.findLast((one) => stretch.some((piece) => causeOf(piece) === one));
    merged.push(...(cause ? [remembered(inSequence(stretch), cause)] : stretch), ...pieces.slice(end, end + 1));
  }
  return inSequence(merged);
}

/** Keeps the bytes from their second event on, so that transactions of one row pay nothing for it. */
function remembered(write: EventWriter, cause: Cause): EventWriter {
  const [byOrigin, byOffset] = [cause === 'origin', cause === 'offset'];
  const last: { now: number; source?: object | undefined; offset: number | bigint } = {
    now: -1,
    source: undefined,
    offset: 0,
  };
  let kept: Buffer | undefined;
  return (out, event) => {
    const { transaction, offset } = event.change;
    const source = byOrigin ? transaction.origin : transaction;
    const repeats = source === last.source && event.now === last.now && (!byOffset || offset === last.offset);
    if (repeats && kept) return out.whole(kept);
    const start = out.length;
    write(out, event);
    kept = repeats ? Buffer.from(out.bytes.subarray(start, out.length)) : undefined;
    last.now = event.now;
    last.source = source;
    if (byOffset) last.offset = offset;
  };
}

function inSequence(pieces: readonly Piece[]): EventWriter {
  const steps: { lead: Literal; writer: EventWriter | undefined; cell: CellPiece | undefined }[] = [];
  let text = '';
  for (const piece of pieces) {
    if (typeof piece === 'string') text += piece;
    else {
      const isWriter = typeof piece === 'function';
      steps.push({ lead: new Literal(text), writer: isWriter ? piece : undefined, cell: isWriter ? undefined : piece });
      text = '';
    }
  }
  const tail = new Literal(text);
  return (out, event) => {
    for (let index = 0; index < steps.length; index++) {
      const { lead, writer, cell } = steps[index]!;
      out.literal(lead);
      if (!cell) writer!(out, event);
      else {
        const row = (cell.side === 'after' ? event.after : event.before)!;
        const start = row.start(cell.column);
        if (start >= 0) cell.write(out, row.bytes, start, row.end(cell.column));
        else out.literal(cell.absent);
      }
    }
    out.literal(tail);
  };
}
