import { TailraceError } from '../change/error.ts';

export type Nested<Element> = (Element | null | Nested<Element>)[];

export interface ArrayValue<Element = string> {
  readonly values: Nested<Element>;
  /** One for each dimension, and only if some dimension does not start at 1. */
  readonly lowerBounds?: readonly number[] | undefined;
}

/** PostgreSQL's own limit. */
export const MAX_DIMENSIONS = 6;

/** Reads an array as PostgreSQL prints it. `convert` gets each element that is not NULL, unquoted. */
export function parseArray<Element>(
  literal: string,
  delimiter: string,
  convert: (text: string) => Element,
): ArrayValue<Element> {
  let at = literal.startsWith('[') ? literal.indexOf('=') + 1 : 0;
  const lowerBounds = at ? Array.from(literal.slice(0, at).matchAll(/\[(-?\d+)/g), ([, low]) => +low!) : undefined;

  const fail = (): never => {
    throw new TailraceError('undecodable', `An array's text is malformed at character ${at}.`);
  };
  const element = (): Element | null => {
    const start = at;
    if (literal[at] !== '"') {
      while (at < literal.length && literal[at] !== delimiter && literal[at] !== '}') at++;
      const text = literal.slice(start, at);
      return text === 'NULL' ? null : convert(text);
    }
    for (at++; literal[at] !== '"'; at += literal[at] === '\\' ? 2 : 1) if (at >= literal.length) fail();
    return convert(literal.slice(start + 1, at++).replaceAll(/\\(.)/gs, '$1'));
  };
  const list = (depth: number): Nested<Element> => {
    if (depth > MAX_DIMENSIONS || literal[at++] !== '{') fail();
    const values: Nested<Element> = [];
    if (literal[at] === '}') at++;
    else {
      do values.push(literal[at] === '{' ? list(depth + 1) : element());
      while (literal[at++] === delimiter);
      if (literal[at - 1] !== '}') fail();
    }
    return values;
  };

  const values = list(1);
  return at === literal.length ? { values, lowerBounds } : fail();
}

/** The text that PostgreSQL would print for these elements. */
export function printArray({ values, lowerBounds }: ArrayValue, delimiter: string): string {
  const print = (value: Nested<string>[number]): string => {
    if (value === null) return 'NULL';
    if (typeof value !== 'string') return `{${value.map(print).join(delimiter)}}`;
    const needsQuotes = /^(?:null)?$|["\\{} \t\n\r\v\f]/i.test(value) || value.includes(delimiter);
    return needsQuotes ? `"${value.replaceAll(/["\\]/g, '\\$&')}"` : value;
  };
  let bounds = '';
  let level: unknown = values;
  for (const low of lowerBounds ?? []) {
    if (!Array.isArray(level)) break;
    bounds += `[${low}:${low + level.length - 1}]`;
    level = level[0];
  }
  return bounds ? `${bounds}=${print(values)}` : print(values);
}
