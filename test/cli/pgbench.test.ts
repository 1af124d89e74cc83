import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { sharedKafka } from '../servers/kafka.ts';
import { postgresPrograms } from '../servers/postgres.ts';
import {
  cleanUp,
  foldByKey,
  postgresDatabase,
  readTopic,
  startTailrace,
  tailrace,
  uniqueName,
} from '../support/index.ts';

const KEYED = { pgbench_accounts: 'aid', pgbench_branches: 'bid', pgbench_tellers: 'tid' };

test('under pgbench and repeated kill -9, during copy and stream, the topics end equal to the tables', async () => {
  const [db, { brokers }, programs] = await Promise.all([postgresDatabase(), sharedKafka(), postgresPrograms()]);
  const pgbench = (...args: string[]) => promisify(execFile)(join(programs, 'pgbench'), [...args, db.url]);
  await pgbench('--initialize', '--quiet');
  const load = pgbench('--client=3', '--rate=300', '--time=170', '--no-vacuum');
  load.catch(() => {});
  cleanUp(() => load.child.kill());

  const name = uniqueName('bank');
  const events = { type: 'kafka', brokers, partitions: 3, chunk_bytes: 100_000 };
  const config = (copy_rate?: number) => ({
    name,
    source: { url: db.url, tables: Object.keys(KEYED) },
    sinks: { events: { ...events, copy_rate } },
  });
  const runBriefly = async (milliseconds: number, copyRate?: number) => {
    const process = startTailrace(['run'], config(copyRate));
    await process.printed('Streaming');
    await sleep(milliseconds);
    return (await process.kill()).stderr;
  };
  // These take a third of the copy's time at that rate, so it is still under way if the kills come seconds late.
  for (const milliseconds of [400, 470, 540, 610])
    expect(await runBriefly(milliseconds, 15_000)).not.toContain('Copied public.pgbench_accounts');
  expect(await tailrace(['run', '--once'], config())).toMatchObject({ code: 0 });
  for (const milliseconds of [150, 220, 290, 360]) await runBriefly(milliseconds);
  load.child.kill();
  await db.sql(
    `select pg_terminate_backend(pid, 10000) from pg_stat_activity where datname = $1 and application_name = 'pgbench'`,
    [db.name],
  );
  expect(await tailrace(['run', '--once'], config())).toMatchObject({ code: 0 });

  expect(Number(await db.value('select count(*) from pgbench_history'))).toBeGreaterThan(300);
  for (const [table, key] of Object.entries(KEYED)) {
    const records = await readTopic(brokers, `${name}.public.${table}`);
    const folded = [...foldByKey(records).values()]
      .map((value) => JSON.parse(value).after)
      .sort((a, b) => a[key] - b[key]);
    expect(
      JSON.stringify(folded) ===
        JSON.stringify(JSON.parse((await db.value(`select json_agg(t order by ${key}) from ${table} t`))!)),
      table,
    ).toBe(true);
    // A copy that started over at each kill would have sent far more.
    expect(records.filter(({ value }) => value?.includes('"op":"r"')).length).toBeLessThan(1.3 * folded.length);
  }
});
