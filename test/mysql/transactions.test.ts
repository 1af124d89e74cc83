import { expect, test } from 'vitest';
import { eventually } from '../support/index.ts';
import { onBothServers } from './flavours.ts';
import { cells, follow, summary } from './follow.ts';

const TABLE = 'create table t (id int primary key, v text)';
const insertMany = (table: string, count: number, value = "repeat('x', 1000)") =>
  `insert into ${table} with recursive s (n) as (select 0 union all select n + 1 from s where n < 99)
   select 100 * a.n + b.n, ${value} from s a, s b where 100 * a.n + b.n < ${count}`;

onBothServers(({ database, isMysql }) => {
  test('changes arrive in commit order with whole rows, and a rollback sends nothing', async () => {
    const db = await database(`${TABLE}; create table other (id int primary key)`);
    const reader = await follow(db.url, { tables: ['t'] });
    const late = await db.session();
    await late.sql(`begin; insert into t values (9, 'late')`);
    await db.sql(`begin; insert into other values (1), (2); insert into t values (1, 'a'), (2, null); commit;
      begin; insert into t values (3, 'never'); rollback;
      update t set id = 4, v = 'b' where id = 1; delete from t where id = 2`);
    await late.sql('commit; truncate t');

    const { lines, changes } = await reader.drain();
    expect(lines).toEqual([
      'insert t 1,a',
      'insert t 2,null',
      'update t 1,a > 4,b',
      'delete t 2,null',
      'insert t 9,late',
      'truncate t',
    ]);
    expect(changes.map(({ ordinal }) => ordinal)).toEqual([2, 3, 0, 0, 0, 0]);
    const { transaction, offset, rowInEvent } = changes[1]!;
    expect(Math.abs(transaction.time / 1000 - Date.now())).toBeLessThan(600_000);
    const [event] = await db.sql(`show binlog events in '${transaction.binlog!.file}' from ${offset} limit 1`);
    expect([event!.Event_type, rowInEvent]).toEqual([expect.stringMatching(/^Write_rows/), 1]);
  });

  test('a large transaction comes in bounded batches, and resumes inside with no row lost or repeated', async () => {
    const db = await database(TABLE);
    let reader = await follow(db.url);
    await db.sql(insertMany('t', 6000));
    const ids: number[] = [];
    let stops = 0;
    while (ids.length < 6000) {
      const { changes, midTransaction } = await reader.next();
      expect(changes.length).toBeLessThan(1100);
      ids.push(...changes.map(({ after }) => Number(after!.text(0))));
      if (!midTransaction || stops++ >= 2) continue;
      await reader.stop();
      reader = await follow(db.url, { from: reader.checkpoint() });
    }
    expect(stops).toBeGreaterThan(2);
    expect(ids.sort((a, b) => a - b)).toEqual(Array.from({ length: 6000 }, (_, id) => id));
    await reader.stop();
    expect((await (await follow(db.url, { from: reader.checkpoint() })).drain()).lines).toEqual([]);
  });

  test('rows that a savepoint took back are never sent, even where the binlog keeps them', async () => {
    const db = await database(`${TABLE}; create table m (id int primary key) engine = MyISAM`);
    const reader = await follow(db.url);
    // With GTIDs, MySQL refuses a MyISAM write here.
    const lasting = (id: number) =>
      isMysql ? `create temporary table m${id} (id int)` : `insert into m values (${id})`;
    await db.sql(`begin; savepoint Early; insert into t values (-9, 'undone'); ${lasting(0)}; rollback to early;
      insert into t values (-1, 'kept'); savepoint a; insert into t values (-2, 'undone');
      savepoint \`b c\`; ${insertMany('t', 5000)}; ${lasting(1)}; rollback to \`b c\`;
      insert into t values (-3, 'undone'); rollback to A;
      insert into t values (-4, 'kept'); savepoint a; insert into t values (-5, 'undone'); rollback to a; commit;
      begin; insert into t values (-6, 'undone'); create temporary table scratch (id int); ${lasting(2)}; rollback`);
    const lasted = isMysql ? [] : ['insert m 0', 'insert m 1', 'insert m 2'];
    expect((await reader.drain()).lines.sort()).toEqual([...lasted, 'insert t -1,kept', 'insert t -4,kept']);
  });

  test('a session that logs partial rows leaves cells unsent, never NULL, and asks for a repair', async () => {
    const db = await database(
      `create table t (id int primary key, n int default 7, v text); insert into t values (1, 1, 'a')`,
    );
    const reader = await follow(db.url);
    await db.sql(
      `set binlog_row_image = MINIMAL; update t set n = 2; insert into t (id) values (2); delete from t where id = 2`,
    );
    const { changes, stale } = await reader.drain();
    expect(changes.map(({ before, after }) => cells(after ?? before))).toEqual([
      ['1', '2', undefined],
      ['2', undefined, undefined],
      ['2', undefined, undefined],
    ]);
    expect(stale).toEqual(['repair t']);
  });

  test('a write that is logged as SQL text stops the stream if it names a captured table', async () => {
    const db = await database(`${TABLE}; create table other (id int primary key, v text)`);
    const reader = await follow(db.url, { tables: ['t'] });
    await db.sql(`set binlog_format = STATEMENT; insert into other select * from t`);
    expect((await reader.drain()).stale).toEqual(['repair t']);
    await db.sql(`/* a note */ update other o join ${db.name}.\`t\` using (id) set t.v = 'secret'`);
    const error = await reader.drain().catch((thrown: unknown) => thrown);
    expect(error).toMatchObject({
      code: 'undecodable',
      message: expect.stringMatching(/UPDATE on \w+\.t was logged as SQL text/),
    });
    expect(String(error)).not.toContain('secret');
  });

  test('an outbox gets its inserts only', async () => {
    const db = await database(TABLE);
    const reader = await follow(db.url, { insertsOnly: true });
    await db.sql(
      `insert into t values (1, 'a'); update t set v = 'b'; delete from t; truncate t; insert into t values (2, 'c')`,
    );
    expect((await reader.drain()).lines).toEqual(['insert t 1,a', 'insert t 2,c']);
  });

  test('a keyless snapshot says exactly which changes it shows, under steady writes', async () => {
    const db = await database('create table log (n int)');
    const reader = await follow(db.url);
    let isWriting = true;
    const writers = Array.from({ length: 3 }, async (_, writer) => {
      const session = await db.session();
      for (let n = writer; isWriting; n += 3) await session.sql(`insert into log values (${n})`);
    });
    await eventually(async () => (await db.value('select count(*) from log')) !== '0');
    const snapshots = [];
    while (snapshots.length < 5) {
      const snapshot = await reader.database.snapshot(reader.table('log'));
      if (snapshot.outdated) await snapshot.close();
      else snapshots.push(snapshot);
    }
    isWriting = false;
    await Promise.all(writers);
    const { changes } = await reader.drain();
    for (const snapshot of snapshots) {
      const shown = [];
      for await (const rows of snapshot.rows) shown.push(...rows.map((row) => `insert log ${row.text(0)}`));
      expect(shown.sort()).toEqual(
        changes
          .filter((change) => snapshot.includes(change))
          .map(summary)
          .sort(),
      );
      await snapshot.close();
    }
  });

  test('reads stay near the size that was asked for when rows grow', async () => {
    const db = await database(`${TABLE}; ${insertMany('t', 400, "repeat('x', if(a.n < 2, 1, 20000))")}`);
    const reader = await follow(db.url);
    const table = reader.table('t');
    const ids = [];
    let cursor;
    do {
      const { rows, next } = await reader.database.readChunk(table, cursor, 50_000);
      expect(rows.reduce((sum, row) => sum + row.size(), 0)).toBeLessThan(200_000);
      ids.push(...rows.map((row) => row.text(0)!));
      cursor = next;
    } while (cursor);
    expect(ids).toEqual(Array.from({ length: 400 }, (_, id) => String(id)));
    const { rows, count } = await reader.database.lookUp(table, ids.slice(200), 50_000);
    expect(count).toBeLessThan(10);
    expect(rows.map((row) => row.text(0))).toEqual(ids.slice(200, 200 + count));
  });

  if (!isMysql) return;
  test('compressed transactions are read, small and large', async () => {
    const db = await database(TABLE);
    const reader = await follow(db.url);
    await db.sql(`set binlog_transaction_compression = ON; insert into t values (-1, repeat('a', 500));
      ${insertMany('t', 9000, 'repeat(sha2(100 * a.n + b.n, 256), 10)')}`);
    const { changes } = await reader.drain();
    const { transaction, offset } = changes[0]!;
    const [event] = await db.sql(`show binlog events in '${transaction.binlog!.file}' from ${offset} limit 1`);
    expect(event!.Event_type).toBe('Transaction_payload');
    const rows = await db.sql('select id, v from t');
    expect(changes.map(({ after }) => cells(after)!.join()).sort()).toEqual(
      rows.map(({ id, v }) => `${id},${v}`).sort(),
    );
  });
});
