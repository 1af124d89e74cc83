import { constant, datum, steady, struct, type Datum, type EventWriter } from '../connect/datum.ts';
import { fieldsOf, optional } from '../connect/schema.ts';
import type { Op } from './message.ts';
import { Numeral } from './numeral.ts';
import { INT64, STRING } from './source-block.ts';

/** The envelope's `transaction` where there is none to tell of. */
export const NO_TRANSACTION: Datum = constant(
  {
    type: 'struct',
    fields: fieldsOf({ id: STRING, total_order: INT64, data_collection_order: INT64 }),
    optional: true,
    name: 'event.block',
    version: 1,
  },
  null,
);

const clock = new Numeral();
export const writeNow: EventWriter = steady((out, { now }) => clock.write(out, now), 'origin');

export function envelope(
  name: string,
  op: Op,
  parts: Readonly<Record<'before' | 'after' | 'source' | 'transaction', Datum>>,
): Datum {
  const { before, after, source, transaction } = parts;
  const now = (zeros: string): Datum => datum(optional(INT64), writeNow, zeros);
  const times = { ts_ms: now(''), ts_us: now('000'), ts_ns: now('000000') };
  const fields = { before, after, source, transaction, op: constant(STRING, op), ...times };
  return struct({ name, version: 2 }, Object.entries(fields));
}
