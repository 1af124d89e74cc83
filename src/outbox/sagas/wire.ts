import type { Event } from '../event.ts';

export const REPLY_TYPE = 'saga.reply';

/** A command's `saga` header, which its reply gives back. */
export interface Route {
  readonly name: string;
  readonly id: string;
  /** Tells this saga from an earlier one with its id. */
  readonly run: string;
  readonly step: string;
  readonly attempt: number;
  /** On a compensation: the aggregate type and the type of the command that it undoes. */
  readonly undoes?: { readonly aggregate: string; readonly type: string } | undefined;
}

export type Outcome =
  | { readonly outcome: 'done'; readonly data?: unknown }
  /** After `refused`, the command will never take effect. After `busy`, a later attempt may. */
  | { readonly outcome: 'refused' | 'busy'; readonly reason: string };

export type Reply = Outcome & { readonly saga: Route };

export const replyAggregateOf = (sagaName: string): string => `saga.${sagaName}`;

/** An event that has been validated already. */
export interface Encoded {
  readonly type: string;
  readonly aggregate: string;
  readonly key: string | undefined;
  readonly payload: string;
  readonly headers?: Event['headers'];
}

export function eventOf({ type, aggregate, key, payload, headers }: Encoded): Event {
  return { type, aggregate, headers, data: undefined, encode: () => ({ key, payload }) };
}

export function replyEvent(saga: Route, outcome: Outcome): Event {
  const payload = JSON.stringify({ saga, ...outcome } satisfies Reply);
  return eventOf({ type: REPLY_TYPE, aggregate: replyAggregateOf(saga.name), key: saga.id, payload });
}
