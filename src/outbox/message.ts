import { hash } from 'node:crypto';
import { parseJson } from './json.ts';

export type Headers = Readonly<Record<string, string>>;

/** An event on its way into the outbox table. Of `text` and `hex`, one holds the payload. */
export interface Draft {
  readonly id: string;
  readonly aggregate: string;
  readonly key: string;
  readonly type: string;
  readonly text: string | null;
  readonly hex: string | null;
  /** A JSON object. */
  readonly headers: string | null;
}

/** An event on its way out, whoever wrote it. */
export interface Message {
  readonly id: string;
  readonly aggregate: string;
  readonly key: string | null;
  readonly type: string;
  readonly payload: string | Buffer | null;
  readonly headers: Headers;
}

export const NO_HEADERS: Headers = Object.freeze({});

/** Short, and safe to store, whatever the text. */
export function digest(text: string): string {
  return hash('sha256', text, 'base64url').slice(0, 22);
}

/** Is the same for the events that must stay in order. */
export function keyHashOf({ aggregate, key, id }: Message): string {
  return digest(`${aggregate}:${key ?? id}`);
}

/** Reads a headers column. What is not a JSON object becomes one header, so that nothing is lost. */
export function parseHeaders(text: string | null): Headers {
  if (text === null) return NO_HEADERS;
  let parsed: unknown;
  try {
    parsed = parseJson(text);
  } catch {
    return { headers: text };
  }
  if (typeof parsed !== 'object' || Array.isArray(parsed)) return { headers: text };
  return Object.fromEntries(
    Object.entries(parsed ?? {}).map(([name, value]) => [
      name,
      typeof value === 'string' ? value : JSON.stringify(value),
    ]),
  );
}

/** Whether a text column can hold it unchanged. */
export function isStorable(text: string): boolean {
  return !/[\0\p{Surrogate}]/u.test(text);
}

export function storable(text: string, maxLength: number): string {
  return text.slice(0, maxLength).replaceAll(/[\0\p{Surrogate}]/gu, '\uFFFD');
}
