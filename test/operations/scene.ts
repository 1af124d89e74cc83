import { beforeAll, test } from 'vitest';
import type { Diagnosis } from '../../src/app/doctor/index.ts';
import {
  eventually,
  postgresDatabase,
  startTailrace,
  tailrace,
  uniqueName,
  type CommandOptions,
} from '../support/index.ts';

export const ORDERS = `create table orders (id bigint generated always as identity primary key, note text);
  insert into orders (note) values ('first')`;

/** A source with `schema`, an empty replica, and the config between them. */
export async function replicaScene(schema = ORDERS, server?: { url: string }) {
  const [source, replica] = await Promise.all([postgresDatabase(schema, server), postgresDatabase()]);
  const config = {
    name: uniqueName('shop'),
    source: { url: source.url },
    sinks: { replica: { type: 'postgres', url: replica.url } },
  };
  const arrived = (note: string) =>
    eventually(async () => (await replica.sql('select from orders where note = $1', [note])).length > 0);
  const order = (note: string) => source.sql('insert into orders (note) values ($1)', [note]);
  return { source, replica, config, arrived, order };
}

/** Starts `run` with its console on a free port. */
export async function startListening(config: object, args = ['--listen', '127.0.0.1:0'], options?: CommandOptions) {
  const run = startTailrace(['run', ...args], config, options);
  await run.printed('"url":"http');
  const url = /"url":"(http[^"]+)"/.exec(run.output.stderr)![1]!.replace('0.0.0.0', '127.0.0.1');
  const code = async (path: string) => (await fetch(url + path)).status;
  return { ...run, url, code };
}

export async function statusOf(config: object, ...args: string[]) {
  const { code, stdout, stderr } = await tailrace(['status', '--json', ...args], config);
  if (!stdout) throw new Error(stderr);
  const report = JSON.parse(stdout);
  return { code, ...report, sink: report.sinks[0] };
}

/**
 * Tests that mostly wait, run side by side. They run before the file's other tests, outside any of them, because what
 * a test starts is removed when whichever test is current ends.
 */
export function sideBySide(tests: Record<string, () => Promise<void>>) {
  const outcomes = new Map<string, Promise<void>>();
  beforeAll(async () => {
    for (const [name, run] of Object.entries(tests)) outcomes.set(name, run());
    await Promise.allSettled(outcomes.values());
  });
  for (const name of Object.keys(tests)) test(name, () => outcomes.get(name));
}

/** `faults` and `warnings` are their messages and remedies, as one text. */
export async function doctorOf(config: object) {
  const { code, stdout, stderr } = await tailrace(['doctor', '--json'], config);
  if (!stdout) throw new Error(stderr);
  const diagnoses: Diagnosis[] = JSON.parse(stdout);
  const textOf = (wanted: string) =>
    diagnoses
      .flatMap(({ findings }) => findings.filter(({ level }) => level === wanted))
      .map(({ message, remedy }) => `${message}\n${remedy}`)
      .join('\n');
  const findings = Object.fromEntries(diagnoses.map(({ subject, findings }) => [subject, findings]));
  return { code, findings, faults: textOf('fault'), warnings: textOf('warning') };
}
