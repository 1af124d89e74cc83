// What every sink that holds rows must do. A sink's own test file calls `sinkContract` once.
import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { tailrace as library } from '../../src/index.ts';
import { cleanUp, eventually, startTailrace, tailrace, uniqueName } from '../support/index.ts';
import { expectOlderClaimFenced } from './contract-fencing.ts';
import { type ContractSource, postgresSource } from './contract-source.ts';

export type Item = { id: number; title: string | null; stock: number | null; body: string | null };

/** The place that holds the copy of the source's one table, `items`. */
export interface ContractTarget {
  /** The sink's entry in the config. */
  sink: { type: string; [option: string]: unknown };
  /** What a reader finds there now, in any order. Values are compared as text, and NULL counts as absent. */
  rows: () => Promise<Record<string, unknown>[]>;
  /** Adds or replaces a row, as another program would. */
  put: (item: Item) => Promise<unknown>;
  remove: (id: number) => Promise<unknown>;
  /** Drops the table, index or topic, and leaves the checkpoint. */
  drop: () => Promise<unknown>;
  /** Removes all rows at a stroke, where the target has a way to. */
  empty?: () => Promise<unknown>;
}

export interface ContractOptions {
  /** By default PostgreSQL. */
  source?: () => Promise<ContractSource>;
  /** The sink carries every event, so after a gap it stops until a backfill is asked for. */
  stopsAtGap?: boolean;
}

/** Too large, and too random, for PostgreSQL to keep in the row or to log when another column changes. */
const largeText = () => randomBytes(6000).toString('base64');

const comparable = (rows: Record<string, unknown>[]) =>
  rows
    .map((row) =>
      Object.entries(row).flatMap(([name, value]) => (value === null ? [] : [[name, `${value as string}`]])),
    )
    .map((entries) => Object.fromEntries(entries) as Record<string, string>)
    .toSorted((a, b) => Number(a.id) - Number(b.id));

/** `makeTarget` is called in each test, with the config's `name` and the schema of `items`. */
export function sinkContract(
  title: string,
  makeTarget: (names: { name: string; schema: string }) => Promise<ContractTarget>,
  { source: makeSource = postgresSource, stopsAtGap = false }: ContractOptions = {},
) {
  /** Rows 1 to `count` in the source, and nothing yet in the target. */
  async function flow(count = 5) {
    const source = await makeSource();
    const { sql } = source;
    const insert = (from: number, to: number) => {
      const ids = Array.from({ length: to - from + 1 }, (_, at) => from + at);
      return sql(
        `insert into items (id, title, stock) values ${ids.map((id) => `(${id}, 'item ${id}', ${id})`).join()}`,
      );
    };
    await sql('create table items (id int primary key, title text, stock int, body text)');
    await insert(1, count);
    const name = uniqueName('flow');
    const target = await makeTarget({ name, schema: source.schema });
    const config = { name, source: { url: source.url }, sinks: { out: target.sink } };
    const app = library(config as Parameters<typeof library>[0]);
    const expectEqual = async () =>
      expect(comparable(await target.rows())).toEqual(comparable(await sql('select * from items')));
    /** Runs until all that is committed has arrived. */
    const runOnce = async () => {
      await app.run({ once: true });
      await expectEqual();
    };
    /** Runs in the background until the test ends. Returns what waits for it to catch up, and compares. */
    const start = async () => {
      const stop = new AbortController();
      const running = app.run({ signal: stop.signal });
      cleanUp(() => (stop.abort(), running));
      await Promise.race([running, eventually(() => app.wait('out'))]);
      await expectEqual();
      return async () => {
        await Promise.race([running, app.wait('out')]);
        await expectEqual();
      };
    };
    return { source, sql, insert, target, config, app, expectEqual, runOnce, start };
  }

  describe(`${title} keeps the sink contract`, () => {
    test('copies, then follows inserts, updates, deletes and key changes, and wait covers each', async () => {
      const { sql, insert, start } = await flow(300);
      const arrived = await start();
      await insert(301, 400);
      await sql(`update items set title = 'tab\t, "quote", é and 😀', stock = null where id < 3`);
      await sql(`update items set title = '' where id = 3; delete from items where id between 10 and 20`);
      await arrived();
      await sql(`begin;
        update items set id = id + 1000 where id between 30 and 40;
        update items set id = 0 where id = 4; update items set id = 4 where id = 5; update items set id = 5 where id = 0;
        delete from items where id = 6; insert into items (id, title) values (6, 'again'), (10, 'back'), (500, 'brief');
        delete from items where id = 500;
        commit`);
      await sql('begin; delete from items; rollback');
      await arrived();
    });

    test('keeps large values that an update leaves alone, also when the key changes', async () => {
      const { sql, runOnce } = await flow();
      for (const id of [1, 2, 3, 4]) await sql(`update items set body = '${largeText()}' where id = ${id}`);
      await runOnce();
      await sql(`begin;
        update items set stock = 0 where id = 1;
        update items set id = 20 where id = 2; insert into items (id, body) values (2, '${largeText()}');
        update items set id = 0 where id = 3; update items set id = 3 where id = 4; update items set id = 4 where id = 0;
        insert into items (id, body) values (6, '${largeText()}'); update items set stock = 6 where id = 6;
        commit`);
      await runOnce();
    });

    test('a truncate removes the rows before it, and none after', async () => {
      const { sql, insert, runOnce } = await flow();
      await runOnce();
      await insert(6, 7);
      await sql('truncate table items');
      await insert(5, 6);
      await runOnce();
    });

    test('follows added, renamed, retyped and dropped columns', async () => {
      const { source, sql, start } = await flow();
      const arrived = await start();
      await sql(`alter table items add note text; update items set note = 'new' where id = 1`);
      await sql('alter table items add shelf int default 7');
      await arrived();
      await sql(`alter table items rename column title to label; update items set label = 'renamed' where id = 2`);
      await arrived();
      await sql(`${source.retype('items', 'stock', 'bigint')}; update items set stock = 5000000000 where id = 3`);
      await sql('alter table items drop column note');
      await arrived();
    });

    test('ends on the newest rows after being killed under load', async () => {
      const { sql, insert, target, config, runOnce } = await flow(500);
      for (let round = 1; round <= 2; round++) {
        const process = startTailrace(['run'], config);
        const from = round * 1000;
        let turn = 0;
        await eventually(async () => {
          await insert(from + turn, from + turn++);
          await sql(
            `update items set stock = stock + 1 where id <= 500; delete from items where id = ${round * 100 + turn}`,
          );
          return (await target.rows()).some((row) => Number(row.id) >= from);
        });
        await sql(`update items set id = id + 100000 where id = ${round}; update items set stock = -stock`);
        await process.kill();
      }
      await runOnce();
    });

    test('an older claim leaves no old value behind, and cannot save', async () => {
      const name = uniqueName('flow');
      await expectOlderClaimFenced(name, await makeTarget({ name, schema: 'public' }));
    });

    test('a frozen owner that wakes after a takeover does no harm', async () => {
      const { source, sql, config, app, expectEqual, start } = await flow();
      const frozen = startTailrace(['run'], config);
      await eventually(() => app.wait('out'));
      frozen.freeze();
      await sql(`update items set title = 'old'`);
      await source.evictReader();
      await sql(`update items set title = 'new'; delete from items where id = 1`);
      const arrived = await start();
      const printed = () => (frozen.output.stdout + frozen.output.stderr).length;
      const before = printed();
      frozen.thaw();
      await eventually(() => printed() > before);
      await frozen.stop();
      await expectEqual();
      await sql(`update items set stock = 0 where id = 2`);
      await arrived();
    });

    test('copies again into a target that was replaced or emptied', async () => {
      const { sql, target, runOnce } = await flow();
      await runOnce();
      for (const damage of [target.drop, target.empty ?? []].flat()) {
        await damage();
        await sql('update items set stock = stock + 1 where id = 1');
        await runOnce();
      }
    });

    test('copies again into a target that is dropped while it runs', async () => {
      const { sql, target, expectEqual, start } = await flow();
      await start();
      await target.drop();
      await sql('update items set stock = 0 where id = 1');
      await eventually(expectEqual);
    });

    test('after a gap, a copy and its sweep leave no row that was deleted meanwhile', async () => {
      const { source, sql, insert, app, runOnce } = await flow();
      await runOnce();
      await sql(`delete from items where id = 1; update items set title = 'missed' where id = 2`);
      await insert(6, 6);
      await source.loseLog();
      if (stopsAtGap) {
        await expect(app.run({ once: true })).rejects.toThrow();
        await app.backfill('out');
      }
      await runOnce();
    });

    test('verify names missing, stale and surplus rows, and repairs them', async () => {
      const { target, config, expectEqual, runOnce } = await flow(900);
      await runOnce();
      await target.remove(711);
      await target.put({ id: 722, title: 'item 722', stock: 722, body: '' });
      await target.put({ id: 7333, title: 'stray', stock: null, body: null });
      const found = await tailrace(['verify'], config);
      expect(found.code).toBe(1);
      for (const line of [/missing.*id=711/, /stale.*id=722/, /surplus.*id=7333/]) expect(found.stdout).toMatch(line);
      await tailrace(['verify', '--repair'], config);
      await expectEqual();
      expect(await tailrace(['verify'], config)).toMatchObject({ code: 0 });
    });
  });
}
