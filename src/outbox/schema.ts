import { isDeepStrictEqual } from 'node:util';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { messageOf, TailraceError } from '../change/error.ts';
import { parseJson, stringifyJson } from './json.ts';

export type Schema<Input = unknown, Output = Input> = StandardSchemaV1<Input, Output>;

/** Validators may be asynchronous. With the others, nothing must come between a call to `emit` and its statement. */
export type Soon<Value> = Value | Promise<Value>;

export function after<Value, Next>(value: Soon<Value>, next: (value: Value) => Soon<Next>): Soon<Next> {
  return value instanceof Promise ? value.then(next) : next(value);
}

function invalid(subject: string, reason: string): TailraceError {
  return new TailraceError('rejected', `Invalid ${subject}: ${reason.slice(0, 1000)}`);
}

export function validate<Output>(schema: Schema<unknown, Output>, value: unknown, subject: string): Soon<Output> {
  return after(schema['~standard'].validate(value), (result) => {
    if (!result.issues) return result.value;
    const reasons = result.issues.map(({ path = [], message }) => {
      const names = path.map((part) => String(typeof part === 'object' ? part.key : part));
      return names.length > 0 ? `${names.join('.')}: ${message}` : message;
    });
    throw invalid(subject, reasons.join('; '));
  });
}

/** Checks a value just as its receiver will see it, and gives its JSON and what the schema makes of that. */
export function toJson<Output>(
  schema: Schema<unknown, Output>,
  input: unknown,
  subject: string,
): Soon<{ json: string; value: Output }> {
  let json: string;
  try {
    json = stringifyJson(input);
  } catch (error) {
    throw invalid(subject, messageOf(error));
  }
  return after(validate(schema, JSON.parse(json), subject), (value) => {
    if (hasJson(value, json)) return { json, value };
    const sent = JSON.stringify(declaredPart(JSON.parse(json), value));
    if (sent === json) return { json, value };
    // A schema that reshapes its input may need what seems undeclared.
    return after(schema['~standard'].validate(JSON.parse(sent)), (again) => ({
      json: !again.issues && isDeepStrictEqual(again.value, value) ? sent : json,
      value,
    }));
  });
}

function hasJson(value: unknown, json: string): boolean {
  try {
    return JSON.stringify(value) === json;
  } catch {
    return false;
  }
}

/** The input without the fields that the schema drops: a whole database row must not leak through a narrow event. */
function declaredPart(input: unknown, output: unknown): unknown {
  if (Array.isArray(input) && Array.isArray(output)) return input.map((item, at) => declaredPart(item, output[at]));
  if (!isRecord(input) || !isRecord(output)) return input;
  const kept = Object.keys(input).filter((name) => Object.hasOwn(output, name));
  // Defaults are filled in here, so that all receivers see the same ones.
  const added = Object.entries(output).filter(
    ([name, value]) => !(name in input) && /^(string|number|boolean)$/.test(typeof value),
  );
  return Object.fromEntries([...kept.map((name) => [name, declaredPart(input[name], output[name])]), ...added]);
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function fromJson<Output>(schema: Schema<unknown, Output>, json: string, subject: string): Soon<Output> {
  let value: unknown;
  try {
    value = parseJson(json);
  } catch {
    throw invalid(subject, 'it is not JSON');
  }
  return validate(schema, value, subject);
}
