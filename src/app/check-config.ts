import type { z } from 'zod';
import { TailraceError } from '../change/error.ts';
import { configSchema, type CheckedConfig } from './config.ts';
import { keysAt, nearest } from './nearest-name.ts';

type Path = readonly PropertyKey[];

/** `locate` says where a setting stands, as in `tailrace.yaml:12`. No message repeats a value, which may be a secret. */
export function checkConfig(config: unknown, locate: (path: Path) => string = () => 'config'): CheckedConfig {
  const result = configSchema.safeParse(withSource(config), { reportInput: true });
  if (result.success) return result.data;
  const faults = result.error.issues.flatMap((issue) => describe(issue, config));
  const lines = faults.map(({ path, fault }) => `${locate(path)}: ${path.join('.') || 'the config'} ${fault}`);
  throw new TailraceError('config', lines.join('\n'));
}

/** An outbox with a URL of its own needs no source. */
function withSource(config: unknown): unknown {
  const { source, sinks, outbox } = (config ?? {}) as Partial<CheckedConfig>;
  return !source && !sinks && outbox?.url ? { ...(config as object), source: { url: outbox.url } } : config;
}

function describe(issue: z.core.$ZodIssue, config: unknown): { path: Path; fault: string }[] {
  const { path } = issue;
  if (issue.code === 'unrecognized_keys') {
    const valid = keysAt(configSchema, config, path);
    return issue.keys.map((key) => ({ path: [...path, key], fault: `is not a setting. ${suggest(key, valid)}` }));
  }
  if (issue.code === 'invalid_union' && 'options' in issue && issue.options) {
    const given = (issue.input as Record<string, unknown>)[issue.discriminator ?? ''];
    return [{ path, fault: `is not a known type. ${suggest(String(given), issue.options.map(String))}` }];
  }
  if (issue.code === 'invalid_value') {
    return [{ path, fault: `has an unknown value. ${suggest(String(issue.input), issue.values.map(String))}` }];
  }
  if (issue.input === undefined) return [{ path, fault: 'is missing.' }];
  const message = issue.code === 'invalid_key' ? issue.issues[0]!.message : issue.message;
  return [{ path, fault: /^[a-z]/.test(message) ? message : `is wrong. ${message}` }];
}

function suggest(given: string, valid: readonly string[]): string {
  const near = nearest(given, valid);
  return near ? `Did you mean "${near}"?` : `Choose from: ${valid.join(', ')}.`;
}
