import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, test } from 'vitest';
import { z } from 'zod';
import { command, outbox, saga } from '../../src/outbox/index.ts';
import { cleanUp, eventually } from '../support/index.ts';
import { mysqlLayers, postgresLayers } from './data-layers.ts';
import { Counted, database, ENGINES, running } from './fixture.ts';

const run = (program: string, ...args: string[]) =>
  promisify(execFile)(program, args, {
    cwd: fileURLToPath(new URL('.', import.meta.url)),
    env: { ...process.env, CHECKPOINT_DISABLE: '1' },
  });

beforeAll(() =>
  Promise.all(
    ['postgresql', 'mysql'].map((name) =>
      run('../node_modules/.bin/prisma', 'generate', '--schema', `prisma/${name}.prisma`),
    ),
  ),
);

test('the types follow each layer’s transaction, catch mistakes, and fit the example', async () => {
  const { stdout } = await run('../../node_modules/.bin/tsc', '-p', '.').catch((error) => error);
  expect(stdout).toBe('');
});

const AWKWARD = `it's "?" $1 :name \\ 😀 2020-01-01`;
const Double = command('number.double', { schema: z.int(), key: null, reply: z.int() });
const doubling = saga('doubling', { input: z.int(), id: () => AWKWARD }).step('double', {
  do: ({ input }) => Double(input),
});

describe.each(ENGINES)('%s', (engine) => {
  test.each(Object.entries(engine === 'postgres' ? postgresLayers : mysqlLayers))('%s', async (name, open) => {
    const db = await database(engine);
    const { adapter, root, write, close } = await open(db.url);
    cleanUp(close);
    const box = outbox(adapter, { schema: db.schema });
    const event = (n: number) => Counted({ key: AWKWARD, n, note: AWKWARD });
    const effects = async () => (await db.sql('select n from effects order by seq')).map(({ n }) => Number(n));
    if (name === 'prisma' && engine === 'mysql') {
      await expect(box.migrate()).rejects.toMatchObject({ remedy: expect.stringContaining('useTextProtocol') });
      const migrator = await open(db.url, { useTextProtocol: true });
      await outbox(migrator.adapter, { schema: db.schema }).migrate().finally(migrator.close);
    }
    await box.migrate();

    const finished = await adapter.transaction(async (tx) => {
      await write(tx, 1);
      await box.emit(tx, event(1));
      return { tx };
    });
    await adapter.transaction((tx) => box.emit(tx, [event(2), event(3)]));
    const rolledBack = adapter.transaction((tx) => box.emit(tx, event(-1)).then(() => Promise.reject(new Error('no'))));
    await expect(rolledBack).rejects.toThrow('no');
    await expect(box.emit(root, event(-2))).rejects.toThrow('needs an open transaction');
    await expect(box.emit(finished.tx, event(-3))).rejects.toThrow();
    expect(await db.value(`select count(*) from ${db.schema}.outbox`)).toBe('3');

    const consumer = box
      .consumer('reader', { attempts: 2 })
      .on(Counted, async ({ n, note }, { tx, key }) => {
        expect([key, note]).toEqual([AWKWARD, AWKWARD]);
        await write(tx, 10 * n);
        if (n === 3) throw new Error(AWKWARD);
      })
      .answer(Double, (n) => 2 * n)
      .orchestrate(doubling, { completed: ({ double }, { tx }) => write(tx, double) });
    expect(await box.drain(consumer)).toMatchObject([{ error: AWKWARD, attempts: 2, event: { key: AWKWARD } }]);
    expect(await box.deadLetters.discard('all')).toBe(1);
    expect([
      await box.once('hooks', 'x', (tx) => write(tx, 5)),
      await box.once('hooks', 'x', (tx) => write(tx, 6)),
    ]).toEqual([true, false]);

    await running(box.relay({ to: [consumer], retention: '1d' }));
    await adapter.transaction((tx) => box.start(tx, doubling, 21));
    await eventually(async () => (await box.sagas.get('doubling', AWKWARD))!.status === 'completed', {
      timeout: 30_000,
    });
    expect(await effects()).toEqual([1, 10, 20, 5, 42]);

    const lost = outbox(adapter, { schema: `${db.schema}_gone` });
    const { message } = (await lost.once('hooks', 'a-secret-id', () => {}).catch((error) => error)) as Error;
    expect(message).toContain('_gone');
    for (const form of ['a-secret-id', btoa('a-secret-id')]) expect(message).not.toContain(form);

    if (engine !== 'postgres') return;
    // An integer column refuses this, and the handler hides it.
    await expect(box.once('hooks', 'y', (tx) => Promise.resolve(write(tx, 1e12)).catch(() => {}))).rejects.toThrow();
  });
});
