import { event, type Event, type EventOptions, type EventType, type JsonEvent } from '../event.ts';
import type { Schema } from '../schema.ts';

/** An event that asks for something, and gets a reply. */
export interface Command<Reply = unknown> extends Event {
  readonly reply: Schema<unknown, Reply> | undefined;
}

/** `Answer` is what a participant returns, and `Reply` what the saga then sees. */
export interface CommandType<Input = never, Data = unknown, Answer = unknown, Reply = unknown> extends Pick<
  EventType<Input, Data>,
  'type' | 'aggregate' | 'decode'
> {
  (data: Input, options?: Pick<EventOptions, 'headers'>): Command<Reply>;
  readonly reply: Schema<Answer, Reply> | undefined;
}

export function command<Input, Data, Answer = unknown, Reply = null>(
  type: string,
  definition: JsonEvent<Input, Data> & { readonly reply?: Schema<Answer, Reply> },
): CommandType<Input, Data, Answer, Reply> {
  const { reply } = definition;
  const asEvent = event(type, definition);
  const make = (data: Input, options?: EventOptions): Command<Reply> => ({
    ...asEvent(data, options),
    reply,
  });
  return Object.assign(make, asEvent, { reply });
}

/** Thrown by a participant to say no. What it wrote is rolled back, and the saga compensates. */
export class Refusal extends Error {
  override readonly name: string = 'Refusal';
  /** It means "not now": the step's retry rule applies first. */
  readonly retry: boolean;

  constructor(reason: string, { retry = false }: { retry?: boolean } = {}) {
    super(reason);
    this.retry = retry;
  }
}
