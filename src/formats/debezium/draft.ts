import { ByteWriter, Literal } from '../byte-writer.ts';
import { convert, convertHeader } from '../connect/converter.ts';
import type { Datum } from '../connect/datum.ts';
import type { Event, Outlet, Placement } from '../messages/message.ts';
import type { DebeziumOptions } from './options.ts';

export type Header = readonly [name: string, value: Datum];

/** The message that every event of one kind becomes. */
export interface Draft {
  readonly topic: string;
  readonly key: Datum | undefined;
  readonly value: Datum | undefined;
  readonly headers: readonly Header[];
  readonly place?: ((event: Event) => Placement) | undefined;
}

/** Where the message depends on the row's values. Events for which `choose` gives one text share a branch. */
export interface Fork {
  choose(event: Event): string;
  branch(choice: string): Outcome;
}

/** Undefined drops the message. */
export type Outcome = Draft | Fork | undefined;
export type Transform = (draft: Draft) => Outcome;
export type Sender = (outlet: Outlet, event: Event) => void;

/** Bounds the memory that a column with ever new values can take. */
const MAX_BRANCHES = 1024;
const keyBytes = new ByteWriter();

export function isFork(outcome: Outcome): outcome is Fork {
  return outcome !== undefined && 'choose' in outcome;
}

export function andThen(outcome: Outcome, transform: Transform): Outcome {
  if (!isFork(outcome)) return outcome && transform(outcome);
  return { choose: (event) => outcome.choose(event), branch: (choice) => andThen(outcome.branch(choice), transform) };
}

export function senderOf(outcome: Outcome, options: DebeziumOptions): Sender {
  if (!outcome) return () => {};
  if (isFork(outcome)) {
    const branches = new Map<string, Sender>();
    return (outlet, event) => {
      const choice = outcome.choose(event);
      let send = branches.get(choice);
      if (!send) {
        if (branches.size === MAX_BRANCHES) branches.clear();
        branches.set(choice, (send = senderOf(outcome.branch(choice), options)));
      }
      send(outlet, event);
    };
  }
  const { topic, place } = outcome;
  const key = convert(outcome.key, options.key_converter);
  const value = convert(outcome.value, options.value_converter);
  const headers = outcome.headers.map(([name, content]) => ({ name: new Literal(name), ...convertHeader(content) }));
  return (outlet, event) => {
    const hasKey = key.prepare(event);
    keyBytes.clear();
    if (hasKey) key.write(keyBytes, event);
    const hasValue = value.prepare(event);
    const out = outlet.begin(topic, hasKey ? keyBytes : undefined, hasValue, place?.(event));
    if (hasValue) value.write(out, event);
    for (const header of headers) {
      if (header.prepare(event)) header.write(outlet.header(header.name, true), event);
      else outlet.header(header.name, false);
    }
    outlet.end(event.change);
  };
}
