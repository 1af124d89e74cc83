import { expect, test } from 'vitest';
import type { Change } from '../../src/change/change.ts';
import { onBothServers } from './flavours.ts';
import { cells, follow } from './follow.ts';

const TABLE = `create table t (id int primary key, a varchar(9), b int); insert into t values (1, 'a', 1)`;
const named = ({ table, after }: Change) =>
  Object.fromEntries(table.columns.map(({ name }, at) => [name, after!.text(at)]));

onBothServers(({ database, isMysql }) => {
  test('rows get the layout of their own time, however far the reader lags', async () => {
    const db = await database(TABLE);
    const earlier = await follow(db.url);
    const { id } = earlier.table('t').columns[1]!;
    await earlier.stop();
    await db.sql(`insert into t values (2, 'b', 2);
      alter table t add c tinyint(1) after id; insert into t values (3, 0, 'c', 3);
      alter table t rename column a to z, drop b; insert into t values (4, 1, 'd');
      alter table t drop c`);
    const reader = await follow(db.url, { from: earlier.checkpoint() });
    const { changes, stale } = await reader.drain();
    expect(changes.map(named)).toEqual([
      { id: '2', a: 'b', b: '2' },
      { id: '3', c: '0', a: 'c', b: '3' },
      { id: '4', c: '1', z: 'd' },
    ]);
    expect(stale).toEqual([]);
    expect(reader.table('t').columns.slice(1)).toMatchObject([{ name: 'z', id, nativeType: 'varchar(9)' }]);
  });

  test('DDL asks for a copy or a repair just where rows may have changed', async () => {
    const db = await database(`${TABLE}; create table spare (id int primary key);
      create table p (id int primary key) partition by list (id) (partition x values in (1), partition y values in (2), partition z values in (3))`);
    const reader = await follow(db.url, { tables: ['t', 'p', 'new*'] });
    const cases: [string, ...string[]][] = [
      [`alter table t add index i (a), comment 'drop b, modify', alter b set default 3, algorithm = inplace`],
      ['create table if not exists t (id int); optimize table t; create index j on t (b); drop index j on t'],
      ['alter table t add (c int, d text null), add e int default null'],
      ['alter table t add f int not null', 'copy t'],
      ['ALTER TABLE /* why */ `t` ADD COLUMN g int DEFAULT 7', 'copy t'],
      ['alter table t add h int as (b + 1)', 'copy t'],
      ['alter table t drop c, add c int', 'copy t'],
      ['alter table t modify a varchar(20)', 'repair t'],
      ['alter table t change f f2 varchar(20)', 'copy t'],
      ['alter table t drop primary key, add primary key (id, g)', 'copy t'],
      ['alter table p truncate partition x, y', 'repair p'],
      ['alter table p add partition (partition w values in (4))'],
      ['alter table p exchange partition x with table spare', 'repair p'],
      ['/*!50100 alter table p drop partition z */', 'repair p'],
      [
        'create table _t_gho like t; insert into _t_gho (id) values (5); rename table t to _t_del, _t_gho to t',
        'copy t',
      ],
      ['create table new1 select 1 as id'],
      ['alter table new1 rename to new2', 'gone new1'],
      ['drop table new2, spare', 'gone new2'],
    ];
    for (const [sql, ...expected] of cases) {
      await db.sql(sql);
      expect((await reader.drain()).stale, sql).toEqual(expected);
    }
    expect([...reader.known.keys()].sort()).toEqual(['p', 't']);
    expect(reader.table('t').columns.find(({ name }) => name === 'b')!.default).toBe('3');
  });

  test('a table swapped in from another database is copied, though the reader stopped right after the DDL', async () => {
    const [db, other] = [await database(TABLE), await database(TABLE)];
    const reader = await follow(db.url);
    await other.sql(`rename table ${db.name}.t to old, t to ${db.name}.t; update old set b = 2`);
    let batch = await reader.next();
    while (batch.news.length === 0) batch = await reader.next();
    const told = batch.news.flatMap(({ stale }) => (stale ? [`${stale.remedy} t`] : []));
    await reader.stop();
    const { stale, lines } = await (await follow(db.url, { from: reader.checkpoint() })).drain();
    expect([...told, ...stale]).toEqual(['copy t']);
    expect(lines).toEqual([]);
  });

  test('a read under an old layout says so, and leaves changed columns unsent', async () => {
    const db = await database(TABLE);
    const { database: tables, table } = await follow(db.url);
    await db.sql('alter table t modify a text');
    const { rows, outdated } = await tables.lookUp(table('t'), ['1'], 1000);
    expect([rows.map(cells), outdated]).toEqual([[['1', undefined, '1']], true]);
    await db.sql('drop table t');
    expect(await tables.readChunk(table('t'), undefined, 1000)).toMatchObject({ rows: [], outdated: true });
  });

  test('an excluded column stays hidden after a rename, and may not be misspelt or in the key', async () => {
    const db = await database(TABLE);
    await expect(follow(db.url, { exclude_columns: ['t.id'] })).rejects.toThrow(/id is in the key/);
    await expect(follow(db.url, { exclude_columns: ['t.aa'] })).rejects.toThrow(/in no captured table/);
    const reader = await follow(db.url, { exclude_columns: ['t.a'] });
    await db.sql(`alter table t rename column a to z; insert into t values (2, 'secret', 2)`);
    expect((await reader.drain()).lines).toEqual(['insert t 2,2']);
    expect((await reader.copy('t')).map(cells)).toEqual([
      ['1', '1'],
      ['2', '2'],
    ]);
  });

  test('a lagging reader hides a column that the config can only name as it is now, and shows one that it frees', async () => {
    const db = await database(TABLE);
    const earlier = await follow(db.url, { exclude_columns: ['t.a', 't.b'] });
    await earlier.stop();
    await db.sql(`insert into t values (2, 'secret', 2); alter table t rename column a to z`);
    const reader = await follow(db.url, { exclude_columns: ['t.z'], from: earlier.checkpoint() });
    expect(await reader.drain()).toMatchObject({ lines: ['insert t 2'], stale: ['copy t'] });
    expect(reader.table('t').columns.map(({ name }) => name)).toEqual(['id', 'b']);
  });

  test('an excluded column stays hidden when its table is renamed, also while the reader is stopped', async () => {
    const db = await database(TABLE);
    const exclude_columns = ['t.a'];
    let reader = await follow(db.url, { exclude_columns });
    const retire = (name: string) =>
      db.sql(`create table _t_new like t; rename table t to _t_old, _t_new to t; alter table _t_old rename to ${name};
        insert into ${name} values (2, 'secret', 2)`);
    await retire('first');
    expect((await reader.drain()).lines).toEqual(['insert first 2,2']);
    await reader.stop();
    await retire('second');
    reader = await follow(db.url, { exclude_columns, from: reader.checkpoint() });
    expect((await reader.drain()).lines).toEqual(['insert second 2,2']);
    await reader.stop();
    await retire('third');
    await db.sql(`alter table third rename column a to z; insert into third values (3, 'secret', 3)`);
    reader = await follow(db.url, { exclude_columns, from: reader.checkpoint() });
    expect((await reader.drain()).lines).toEqual(['insert third 2,2', 'insert third 3,3']);
    for (const { table } of reader.first.news) expect(table.columns.map(({ name }) => name)).toEqual(['id', 'b']);
    for (const name of ['t', 'first', 'second', 'third']) {
      expect(reader.table(name).columns.map(({ name }) => name)).toEqual(['id', 'b']);
    }
  });

  test('an excluded column stays hidden over a restart at any point of a series of renames', async () => {
    const db = await database(TABLE);
    const exclude_columns = ['t.a*'];
    const first = await follow(db.url, { exclude_columns });
    await db.sql(`rename table t to _t_old; alter table _t_old rename column a to y`);
    await first.drain();
    await first.stop();
    await db.sql(`rename table _t_old to u; alter table u rename column y to z; insert into u values (2, 'secret', 2)`);
    const reader = await follow(db.url, { exclude_columns, from: first.checkpoint() });
    const { lines, news } = await reader.drain();
    expect(lines).toEqual(['insert u 2,2']);
    for (const { table } of [...reader.first.news, ...news])
      expect(table.columns.map(({ name }) => name)).toEqual(['id', 'b']);
    await reader.stop();

    // By now the config has the present names, and the log has others before and after them.
    await db.sql(`rename table u to v; insert into v values (3, 'secret', 3); rename table v to w`);
    const last = await follow(db.url, { exclude_columns: ['w.z'], from: reader.checkpoint() });
    expect((await last.drain()).lines).toEqual(['insert v 3,3']);
    await db.sql(`rename table w to _w_old, _w_old to x; insert into x values (4, 'secret', 4)`);
    expect((await last.drain()).lines).toEqual(['insert x 4,4']);
    await db.sql('rename table x to _x_old; drop table _x_old');
    await last.drain();
    expect(JSON.parse(last.checkpoint().positions.log!)).not.toHaveProperty('moved');
  });

  test('an online schema change that may have renamed an excluded column stops until the config says', async () => {
    const db = await database(TABLE);
    let reader = await follow(db.url, { exclude_columns: ['t.a'] });
    await db.sql(`create table _t_gho like t; alter table _t_gho rename column a to z;
      rename table t to _t_del, _t_gho to t; insert into t values (2, 'secret', 2)`);
    await expect(reader.drain()).rejects.toThrow(/excluded column a, which may now be z/);
    await reader.stop();
    reader = await follow(db.url, { exclude_columns: ['t.z'], from: reader.checkpoint() });
    expect((await reader.drain()).lines).toEqual(['insert t 2,2']);
  });

  test('invisible, generated and index-only columns are the same in copy and stream', async () => {
    const db =
      await database(`create table t (id int not null, hidden int default 5 invisible, v int as (id + 1) virtual,
      s int as (id + 2) stored, body text, unique key (id), ${isMysql ? 'key ((id * 2))' : 'unique (body)'})`);
    const reader = await follow(db.url);
    await db.sql(`insert into t (id, body) values (1, 'a'); update t set body = 'b'`);
    const { lines, news } = await reader.drain();
    expect(lines).toEqual(['insert t 1,5,2,3,a', 'update t 1,5,2,3,a > 1,5,2,3,b']);
    expect(news).toEqual([]);
    expect((await reader.copy('t')).map(cells)).toEqual([['1', '5', '2', '3', 'b']]);
    expect(reader.table('t').key).toEqual([0]);
  });

  test('cascades ask for a repair of each table that they can reach, through tables that are not captured', async () => {
    const db = await database(`create table users (id int primary key, name text);
      create table orders (id int primary key, user int, foreign key (user) references users (id) on delete cascade);
      create table items (id int primary key, o int, foreign key (o) references orders (id) on delete cascade);
      create table notes (id int primary key, user int, foreign key (user) references users (id) on update cascade);
      create table strict (id int primary key, user int, foreign key (user) references users (id));
      insert into users values (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e')`);
    const reader = await follow(db.url, { tables: ['items', 'notes', 'strict'] });
    const cases: [string, ...string[]][] = [
      [`update users set name = 'z'`],
      ['delete from users where id = 1', 'repair items'],
      ['update users set id = 20 where id = 2', 'repair notes'],
      ['set foreign_key_checks = 0; delete from users where id = 3; set foreign_key_checks = 1'],
      [
        'alter table strict add other int, add foreign key (other) references users (id) on delete set null',
        'repair strict',
      ],
      ['delete from users where id = 4', 'repair items', 'repair strict'],
      ['rename table users to people', 'repair items', 'repair notes', 'repair strict'],
      ['delete from people where id = 5', 'repair items', 'repair strict'],
    ];
    for (const [sql, ...expected] of cases) {
      await db.sql(sql);
      expect((await reader.drain()).stale, sql).toEqual(expected);
    }
  });

  test('cascades are followed through a parent that is made after its child, as a restore does', async () => {
    const db = await database(`set foreign_key_checks = 0; create table users (id int primary key);
      create table items (id int primary key, foreign key (id) references orders (id) on delete cascade)`);
    const reader = await follow(db.url, { tables: ['items'] });
    await db.sql(`create table orders (id int primary key, foreign key (id) references users (id) on delete cascade);
      set foreign_key_checks = 1; insert into users values (1)`);
    await reader.drain();
    await db.sql('delete from users');
    expect((await reader.drain()).stale).toEqual(['repair items']);
  });

  test('names are read in the character set and the quoting of the session that wrote them', async () => {
    const db = await database('create table `é "t` (id int primary key)');
    const reader = await follow(db.url);
    await db.sql(`set sql_mode = 'ANSI_QUOTES'; set @text = convert('truncate "é ""t"' using latin1);
      set names latin1; prepare statement from @text; execute statement`);
    expect((await reader.drain()).lines).toEqual(['truncate é "t']);
  });

  if (isMysql) {
    test('a generated invisible key is the key', async () => {
      const db = await database('set sql_generate_invisible_primary_key = ON; create table t (a int)');
      const reader = await follow(db.url);
      await db.sql('insert into t values (7)');
      expect((await reader.drain()).lines).toEqual(['insert t 1,7']);
      expect((await reader.copy('t')).map(cells)).toEqual([['1', '7']]);
      expect(reader.table('t').key).toEqual([0]);
    });
  } else {
    test('a sequence is no table', async () => {
      const db = await database(`${TABLE}; create sequence s start with 5 nocache`);
      const reader = await follow(db.url);
      await db.sql(`insert into t values (nextval(s), 'b', 2)`);
      expect(await reader.drain()).toMatchObject({ lines: ['insert t 5,b,2'], news: [] });
    });

    test('a system-versioned table is refused, at the start or when it becomes one', async () => {
      const db = await database(TABLE);
      const reader = await follow(db.url);
      await db.sql('alter table t add system versioning; delete from t');
      await expect(reader.drain()).rejects.toThrow(/system-versioned/);
      await reader.stop();
      await expect(follow(db.url)).rejects.toMatchObject({ remedy: expect.stringContaining('DROP SYSTEM VERSIONING') });
      const lenient = await follow(db.url, { lenient: true });
      await db.sql('insert into t (id) values (2)');
      expect(await lenient.drain()).toMatchObject({ lines: [], news: [] });
    });
  }
});
