import type * as z from 'zod';
import { TailraceError } from '../change/error.ts';
import { configSchema, type CheckedConfig } from './config.ts';
import { keysAt, nearest } from './nearest-name.ts';

type Path = readonly PropertyKey[];

interface Fault {
  readonly path: Path;
  readonly fault: string;
}

/** What each type is called by those who write YAML. */
const SHAPES: Readonly<Record<string, string>> = {
  array: 'a list, as in [a, b]',
  object: 'a block of "name: value" lines',
  record: 'a block of "name: value" lines',
  string: 'a text. Put it in quotes',
  boolean: 'true or false',
  number: 'a number',
  int: 'a whole number',
};

/** A /, ? or # in a password ends the host early. The rest of it then passes for a path, which errors would show. */
const SPLIT_PASSWORD = /^\w+:\/\/[^/?#]*:[^/?#]*(?:\/[^?]*@[^?]*[/:]|#.*@|\?[^=]*@)/;

/** `locate` says where a setting stands, as in `tailrace.yaml:12`. No message repeats a value, which may be a secret. */
export function checkConfig(config: unknown, locate: (path: Path) => string = () => 'config'): CheckedConfig {
  const result = configSchema.safeParse(withSource(config), { reportInput: true });
  const faults = result.success
    ? splitPasswords(result.data, [])
    : result.error.issues.flatMap((issue) => describe(issue, config));
  if (result.success && faults.length === 0) return result.data;
  const lines = faults.map(({ path, fault }) => `${locate(path)}: ${path.join('.') || 'the config'} ${fault}`);
  throw new TailraceError('config', lines.join('\n'));
}

/** An outbox with a URL of its own needs no source. */
function withSource(config: unknown): unknown {
  const { source, sinks, outbox } = (config ?? {}) as Partial<CheckedConfig>;
  return !source && !sinks && outbox?.url ? { ...(config as object), source: { url: outbox.url } } : config;
}

function splitPasswords(value: unknown, path: Path): Fault[] {
  if (typeof value === 'string' && /^(token_)?url$/.test(String(path.at(-1))) && SPLIT_PASSWORD.test(value)) {
    return [{ path, fault: 'has a password with /, ? or # in it. Write these as %2F, %3F and %23.' }];
  }
  // A checkpoint store of the user's own is no part of the config's text.
  if (typeof value !== 'object' || value === null || path.at(-1) === 'checkpoint') return [];
  return Object.entries(value).flatMap(([key, member]) => splitPasswords(member, [...path, key]));
}

function describe(issue: z.core.$ZodIssue, config: unknown): Fault[] {
  const { path } = issue;
  if (issue.code === 'unrecognized_keys') {
    const valid = keysAt(configSchema, config, path);
    return issue.keys.map((key) => ({ path: [...path, key], fault: `is not a setting. ${suggest(key, valid)}` }));
  }
  if (issue.code === 'invalid_union' && 'options' in issue && issue.options) {
    const given = (issue.input as Record<string, unknown>)[issue.discriminator ?? ''];
    if (given === 'opensearch') return [{ path, fault: 'must be "elasticsearch" for OpenSearch too.' }];
    const fault = given === undefined ? 'is missing.' : 'is not a known type.';
    // Only a program can give a custom sink.
    const types = issue.options.map(String).filter((type) => type !== 'custom');
    return [{ path, fault: `${fault} ${suggest(String(given), types)}` }];
  }
  if (issue.code === 'invalid_value') {
    return [{ path, fault: `has an unknown value. ${suggest(String(issue.input), issue.values.map(String))}` }];
  }
  if (issue.input === undefined) return [{ path, fault: 'is missing.' }];
  if (issue.input === null) return [{ path, fault: 'is empty. Give it a value, or remove it.' }];
  // The rest of these messages are zod's own, and speak of JavaScript.
  if (issue.code === 'invalid_type' && issue.message.startsWith('Invalid input')) {
    return [{ path, fault: `must be ${SHAPES[issue.expected] ?? issue.expected}.` }];
  }
  if (issue.code === 'invalid_union' && issue.message === 'Invalid input') return describeUnion(issue, config);
  if (issue.message === 'Invalid URL') {
    return [{ path, fault: 'must be a whole URL, with the scheme of its kind and any password percent-encoded.' }];
  }
  const message = issue.code === 'invalid_key' ? issue.issues[0]!.message : issue.message;
  return [{ path, fault: /^[a-z]/.test(message) ? message : `is wrong. ${message}` }];
}

/** Goes by the form that the value comes nearest to: one whose faults lie inside it. */
function describeUnion({ path, errors }: z.core.$ZodIssueInvalidUnion, config: unknown): Fault[] {
  const isOfOtherType = (issues: z.core.$ZodIssue[]): boolean =>
    issues.some((issue) => issue.path.length === 0 && issue.code !== 'unrecognized_keys');
  const [nearestForm = errors[0] ?? []] = errors
    .filter((form) => !isOfOtherType(form))
    .sort((a, b) => a.length - b.length);
  const faults = nearestForm.flatMap((issue) => describe({ ...issue, path: [...path, ...issue.path] }, config));
  return faults.length > 0 ? faults : [{ path, fault: 'is wrong.' }];
}

function suggest(given: string, valid: readonly string[]): string {
  const near = nearest(given, valid);
  return near ? `Did you mean "${near}"?` : `Choose from: ${valid.join(', ')}.`;
}
