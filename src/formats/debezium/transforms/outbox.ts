import { TailraceError } from '../../../change/error.ts';
import type { Logger } from '../../../change/logger.ts';
import { textOf } from '../../connect/converter.ts';
import { struct, type Datum } from '../../connect/datum.ts';
import type { Event, Placement } from '../../messages/message.ts';
import type { Draft, Header, Outcome, Transform } from '../draft.ts';
import type { TransformOptions } from '../options.ts';
import { expandJson } from './expand.ts';
import { envelopeOf, renamed, requireField } from './fields.ts';

const PER_MILLISECOND = new Map([
  ['io.debezium.time.Timestamp', 1n],
  ['io.debezium.time.MicroTimestamp', 1000n],
  ['io.debezium.time.NanoTimestamp', 1_000_000n],
]);

/** Debezium's `EventRouter`: a row of an outbox table becomes the event that it describes. */
export function outbox(options: TransformOptions<'outbox'>, log: Logger): Transform {
  return (draft) => {
    const envelope = envelopeOf(draft);
    if (!envelope) return draft.value && draft;
    const [op] = envelope.get('op')!.json;
    if (op === '"u"') {
      const problem = `A row of the outbox behind ${draft.topic} was updated. Only inserts are events.`;
      if (options.stop_on_update) throw new TailraceError('rejected', problem, { remedy: 'Unset stop_on_update.' });
      log.warn({}, problem);
    }
    if (op !== '"c"' && op !== '"r"') return undefined;

    const row = envelope.get('after')!;
    const payload = requireField(row, options.payload, 'outbox', draft);
    const withPayload = (chosen: Datum | undefined): Outcome => routed(options, draft, row, chosen);
    const read = textOf(payload);
    const full = (): Outcome =>
      options.expand_json && payload.schema.type === 'string'
        ? expandJson(read, options.payload, options.keep_nulls, (expanded) => withPayload(expanded ?? payload))
        : withPayload(payload);
    if (!options.tombstone_if_empty) return full();
    return {
      choose: (event) => (read(event)?.trim() ? 'full' : ''),
      branch: (is) => (is ? full() : withPayload(undefined)),
    };
  };
}

function routed(options: TransformOptions<'outbox'>, draft: Draft, row: Datum, payload: Datum | undefined): Outcome {
  const field = (name: string): Datum => requireField(row, name, 'outbox', draft);
  const placed = (place: string): Header[] =>
    options.place.flatMap((text): Header[] => {
      const [name = '', where, alias] = text.split(':');
      return where !== place || (options.ignore_missing && !row.fields?.has(name))
        ? []
        : [[alias ?? name, field(name)]];
    });
  const extras = placed('envelope');
  const event = {
    key: field(options.key),
    headers: [...draft.headers, ['id', field(options.id)] as const, ...placed('header')],
    place: placement(
      options.timestamp === undefined ? undefined : field(options.timestamp),
      placed('partition').at(-1)?.[1],
    ),
  };
  const readRoute = textOf(field(options.route_by));
  return {
    choose: (change: Event) => readRoute(change) ?? '',
    branch(route: string): Draft {
      if (route === '') {
        throw new TailraceError('rejected', `An outbox row behind ${draft.topic} has no ${options.route_by}.`, {
          remedy: 'Route by a column that is never null or empty.',
        });
      }
      const name = row.schema.name?.replace(/[^.]*$/, (last) => `${route}.${last}`) ?? route;
      const value = payload && extras.length > 0 ? struct({ name }, [['payload', payload], ...extras]) : payload;
      return { ...event, topic: renamed(route, options.regex, options.to) ?? route, value };
    },
  };
}

function placement(time: Datum | undefined, partition: Datum | undefined): ((event: Event) => Placement) | undefined {
  if (!time && !partition) return undefined;
  const divisor = PER_MILLISECOND.get(time?.schema.name ?? '');
  if (time && !divisor) {
    throw new TailraceError('config', "The outbox transform's timestamp column is not written as a number.", {
      remedy: 'Name a timestamp column without time zone, or unset `timestamp`.',
    });
  }
  const [readTime, readPartition] = [time && textOf(time), partition && textOf(partition)];
  return (event) => {
    const [count, index] = [readTime?.(event), readPartition?.(event)];
    return {
      timestamp: count ? Number(BigInt(count) / divisor!) : undefined,
      partition: index ? Number(index) : undefined,
    };
  };
}
