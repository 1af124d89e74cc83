// What needs a server of its own: settings, grants, restarts and lost history.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { explain } from '../../src/change/error.ts';
import { silentLogger } from '../../src/change/logger.ts';
import { connect, destroy, select } from '../../src/clients/mysql.ts';
import { examineFlow } from '../../src/sources/mysql/doctor.ts';
import { setupSql } from '../../src/sources/mysql/index.ts';
import { cleanUp, eventually, mysqlDatabase, mysqlSession, uniqueName } from '../support/index.ts';
import { type Flavour, onBothServers, purgeLog } from './flavours.ts';
import { contextOf, follow } from './follow.ts';

const TABLE = 'create table t (id int primary key, v text)';

async function faultsOf(url: string) {
  const faults = [];
  for await (const { level, message, remedy } of examineFlow({ url }, contextOf(url))) {
    if (level === 'fault') faults.push(`${message}\n${remedy}`);
  }
  return faults;
}

onBothServers(({ ownServer, isMysql, resetLog }) => {
  let server: Awaited<ReturnType<Flavour['ownServer']>>;
  beforeAll(async () => {
    const particular = isMysql ? { plugin_load: 'semisync_source.so' } : { lower_case_table_names: 1 };
    server = await ownServer({ settings: { binlog_ignore_db: 'unlogged', ...particular } });
  });
  const database = (schema = TABLE) => mysqlDatabase(schema, server);

  test('each wrong setting is named, and the printed SQL mends it', async () => {
    const db = await database();
    await db.sql('set global binlog_format = MIXED, binlog_row_image = MINIMAL, binlog_row_metadata = MINIMAL');
    if (isMysql) await db.sql('set global gtid_mode = ON_PERMISSIVE; set global gtid_mode = OFF_PERMISSIVE');
    const names = ['binlog_format', 'binlog_row_image', 'binlog_row_metadata', ...(isMysql ? ['gtid_mode'] : [])];
    expect(await faultsOf(db.url)).toEqual(
      names.map((name) => expect.stringMatching(`^${name} is .*\nRun: SET .*${name}`)),
    );
    await expect(follow(db.url)).rejects.toMatchObject({ code: 'setup' });
    await db.sql(await setupSql({ url: db.url }, contextOf(db.url)));
    expect(await faultsOf(db.url)).toEqual([]);
  });

  test('a user with just the printed grants can copy, stream, and see cascades', async () => {
    const other = await database('create table parent (id int primary key); insert into parent values (1)');
    const db =
      await database(`create table t (id int primary key, foreign key (id) references ${other.name}.parent (id) on delete cascade);
      insert into t values (1)`);
    const user = uniqueName('user');
    await db.sql(`create user ${user} identified by 'p@ss/%'; grant select on ${db.name}.* to ${user}`);
    const url = db.url.replace('root', `${user}:${encodeURIComponent('p@ss/%')}`);
    const refused = await faultsOf(url.replace('ss%2F', 'wrong')).catch(explain);
    expect(refused).toMatch(/Access denied[^]*Check the user/);
    expect(refused).not.toContain('wrong');

    const faults = await faultsOf(url);
    expect(faults).toEqual([
      expect.stringContaining('may not read the binlog'),
      expect.stringContaining('may cascade'),
    ]);
    await db.sql(faults.map((fault) => fault.split('Run: ')[1]).join(''));
    const reader = await follow(url);
    expect(await reader.copy('t')).toHaveLength(1);
    await other.sql('delete from parent');
    await reader.database.awaitVisible();
    expect((await reader.drain()).stale).toEqual(['repair t']);
  });

  test(`the URL's database is captured by default, and '*.*' takes the others too`, async () => {
    const [db, other] = [await database(), await database('create table far (id int primary key)')];
    const [near, all] = [await follow(db.url), await follow(db.url, { tables: ['*.*'], temporary: true })];
    await other.sql('insert into far values (1)');
    expect((await near.drain()).lines).toEqual([]);
    expect((await all.drain()).lines).toEqual(['insert far 1']);
  });

  test('a database that the binlog leaves out is refused, also if it only holds a parent', async () => {
    const db = await database(`create database unlogged; create table unlogged.parent (id int primary key);
      create table t (id int primary key, foreign key (id) references unlogged.parent (id) on delete cascade)`);
    for (const url of [db.url, `${server.url}/unlogged`]) {
      expect(await faultsOf(url)).toEqual([expect.stringContaining('binlog_ignore_db keeps unlogged.parent out')]);
    }
    await db.sql('drop table t; drop database unlogged');
  });

  test('TLS is used where the server has it, and verified when asked', async () => {
    const cipher = async (query: string) => {
      const connection = await connect(`${server.url}/${query}`);
      cleanUp(() => destroy(connection));
      return (await select<{ Value: string }>(connection, "show status like 'Ssl_cipher'"))[0]!.Value;
    };
    expect((await cipher('')) !== '').toBe(isMysql);
    expect(await cipher('?sslMode=disabled')).toBe('');
    await expect(cipher('?ssl=true')).rejects.toMatchObject({ code: 'config' });
    await expect(cipher(`?ssl-mode=${isMysql ? 'VERIFY_CA' : 'REQUIRED'}`)).rejects.toMatchObject({ code: 'setup' });
    if (!isMysql) return;
    const authority = `?ssl-ca=${server.folder}/data/ca.pem`;
    expect(await cipher(authority)).not.toBe('');
    await expect(
      connect(`${server.url.replace('127.0.0.1', 'localhost')}/${authority}&ssl-mode=VERIFY_IDENTITY`),
    ).rejects.toMatchObject({ code: 'setup', message: expect.stringContaining('does not match') });
  });

  test('it resumes over rotations, a change of checksum and a crash, and purging what it has read is no gap', async () => {
    const db = await database();
    let reader = await follow(db.url);
    await db.sql(`insert into t values (1, 'a'); set global binlog_checksum = NONE; insert into t values (2, 'b');
      set global binlog_checksum = CRC32; insert into t values (3, 'c')`);
    expect((await reader.drain()).lines).toHaveLength(3);
    await purgeLog(db);
    await db.sql(`insert into t values (4, 'd'); flush engine logs`);
    const from = reader.checkpoint();
    await server.kill();
    await expect(reader.drain()).rejects.toMatchObject({ code: 'unavailable' });
    await server.start();
    await eventually(() => db.sql(`insert ignore into t values (5, 'e')`));
    reader = await follow(db.url, { from });
    expect((await reader.drain()).lines).toEqual(['insert t 4,d', 'insert t 5,e']);
  });

  test('a purged binlog is a gap', async () => {
    const db = await database();
    const reader = await follow(db.url);
    await reader.stop();
    await db.sql(`insert into t values (1, 'lost')`);
    await purgeLog(db);
    await expect(follow(db.url, { from: reader.checkpoint() })).rejects.toMatchObject({ code: 'gap' });
  });

  test('a server that gives out the same GTIDs again is a gap, before and after it has caught up', async () => {
    const db = await database();
    await db.sql(`${resetLog}; insert into t values (1, 'a')`);
    const reader = await follow(db.url);
    await db.sql(`set timestamp = 1000000000; insert into t values (2, 'b'); set timestamp = default`);
    await reader.drain();
    await reader.stop();
    await db.sql(resetLog);
    await expect(follow(db.url, { from: reader.checkpoint() })).rejects.toMatchObject({ code: 'gap' });
    await db.sql(`insert into t values (3, 'c'); insert into t values (4, 'd'); insert into t values (5, 'e')`);
    await expect(follow(db.url, { from: reader.checkpoint() })).rejects.toMatchObject({ code: 'gap' });
  });

  // Any other reader of the server that started between the two phases would repair its tables.
  test('XA rows arrive when they commit, also after a restart, and never if they roll back', async () => {
    const db = await database();
    let reader = await follow(db.url);
    const prepare = async (name: string, write: string) => {
      const session = await db.session();
      const xid = `'${db.name}', '${name}', 7`;
      await session.sql(`xa start ${xid}; ${write}; xa end ${xid}; xa prepare ${xid}`);
      return (verb: string) => session.sql(`xa ${verb} ${xid}`);
    };
    const held = await prepare('held', `insert into t values (-1, 'held')`);
    const undone = await prepare('undone', `insert into t values (-2, 'undone')`);
    const large = await prepare('large', `insert into t values (1, repeat('x', 60000))`);
    const resumed = await prepare('resumed', `insert into t values (-3, 'resumed')`);
    await db.sql(
      `xa start '${db.name}'; insert into t values (-4, 'one phase'); xa end '${db.name}'; xa commit '${db.name}' one phase`,
    );
    await undone('rollback');
    await held('commit');
    expect((await reader.drain()).lines).toEqual(['insert t -4,one phase', 'insert t -1,held']);
    await large('commit');
    expect((await reader.drain()).lines).toEqual([`insert t 1,${'x'.repeat(60_000)}`]);

    await reader.stop();
    await resumed('commit');
    reader = await follow(db.url, { from: reader.checkpoint() });
    expect((await reader.drain()).lines).toEqual(['insert t -3,resumed']);
    expect(reader.checkpoint().positions.log).not.toContain(Buffer.from(db.name).toString('hex'));

    await reader.stop();
    const early = await prepare('early', `insert into t values (-5, 'before the start')`);
    reader = await follow(db.url);
    await early('commit');
    expect((await reader.drain()).stale).toEqual(['repair t']);
  });

  test('after a failover it goes on from the replica, whose files and offsets differ', async () => {
    const replica = await ownServer({ settings: { server_id: 2, log_bin: 'other', log_slave_updates: 'ON' } });
    const [origin, promoted] = [await mysqlSession(server.url), await mysqlSession(replica.url)];
    await origin.sql(resetLog);
    await promoted.sql(
      isMysql
        ? `change replication source to source_host = '127.0.0.1', source_port = ${server.port}, source_user = 'root', source_auto_position = 1`
        : `change master to master_host = '127.0.0.1', master_port = ${server.port}, master_user = 'root', master_use_gtid = slave_pos`,
    );
    await promoted.sql('start replica');
    const db = await database();
    const reader = await follow(db.url);
    // A MariaDB replica logs it with the time of the insert, and not of the commit.
    await db.sql(`begin; insert into t values (1, 'read'); do sleep(1.1); commit`);
    await reader.drain();
    await reader.stop();
    await db.sql(`insert into t values (2, 'replicated')`);
    await eventually(async () => (await promoted.value(`select count(*) from ${db.name}.t`)) === '2');
    await promoted.sql(`stop replica; insert into ${db.name}.t values (3, 'its own')`);
    const { lines } = await (await follow(`${replica.url}/${db.name}`, { from: reader.checkpoint() })).drain();
    expect(lines).toEqual(['insert t 2,replicated', 'insert t 3,its own']);
  });

  test('it takes over after a given place, and follows transactions of other origins', async () => {
    const db = await database();
    const start_after = (await db.value(`select @@global.${isMysql ? 'gtid_executed' : 'gtid_binlog_pos'}`))!;
    const origins = isMysql
      ? [
          "gtid_next = 'AUTOMATIC:batch_1'",
          "gtid_next = 'aaaaaaaa-0000-0000-0000-000000000000:5000000000'",
          'gtid_next = AUTOMATIC',
        ]
      : ['gtid_domain_id = 7', 'server_id = 9', 'gtid_domain_id = 0'];
    for (const [id, origin] of origins.entries()) await db.sql(`set ${origin}; insert into t values (${id}, '')`);
    let reader = await follow(db.url, { start_after });
    const { changes } = await reader.drain();
    expect(changes.map(({ transaction }) => transaction.id)).toEqual(
      (isMysql ? [/:batch_1:1$/, /^aaaaaaaa-.*:5000000000$/, /:\d+$/] : [/^7-1-1$/, /^7-9-2$/, /^0-9-/]).map((id) =>
        expect.stringMatching(id),
      ),
    );
    for (const { transaction } of changes) expect(Math.abs(transaction.time / 1000 - Date.now())).toBeLessThan(600_000);
    await reader.stop();
    await db.sql(`insert into t values (3, 'after')`);
    reader = await follow(db.url, { from: reader.checkpoint() });
    expect((await reader.drain()).lines).toEqual(['insert t 3,after']);
    await reader.stop();
    await expect(follow(db.url, { start_after: '12345' })).rejects.toMatchObject({ code: 'config' });
  });

  test('a commit that is streamed before queries see it holds up awaitVisible', async () => {
    const db = await database();
    const reader = await follow(db.url);
    const prefix = `global rpl_semi_sync_${isMysql ? 'source' : 'master'}`;
    await db.sql(`set ${prefix}_wait_point = AFTER_SYNC, ${prefix}_timeout = 600000, ${prefix}_enabled = ON`);
    const committing = (await db.session()).sql(`insert into t values (1, 'a')`);
    while ((await reader.next()).changes.length === 0);
    expect(await reader.copy('t')).toEqual([]);
    const visible = reader.database.awaitVisible().then(() => reader.copy('t'));
    // A head start for a wait that would end too soon.
    await sleep(100);
    await db.sql(`set ${prefix}_enabled = OFF`);
    expect(await visible).toHaveLength(1);
    await committing;
  });

  if (isMysql) {
    test('a keyless copy takes no lock: it ignores commits to other tables, and waits out those to its own', async () => {
      const db = await database('create table log (n int); create table other (n int)');
      const warnings: string[] = [];
      const reader = await follow(db.url, {
        log: { ...silentLogger, warn: (_, message) => void warnings.push(message) },
      });
      const watcher = await follow(db.url, { temporary: true });
      const isOpened = async () => {
        const snapshot = await reader.database.snapshot(reader.table('log'));
        await snapshot.close();
        return !snapshot.outdated;
      };
      // This commit is logged, and stays under way for want of a replica's answer.
      const whileCommitting = async (name: string) => {
        await db.sql('set global rpl_semi_sync_source_timeout = 600000, global rpl_semi_sync_source_enabled = ON');
        const committing = (await db.session()).sql(`insert into ${name} values (1)`);
        while ((await watcher.next()).changes.length === 0);
        const opened = await isOpened();
        await db.sql('set global rpl_semi_sync_source_enabled = OFF');
        await committing;
        return opened;
      };
      expect([await whileCommitting('other'), await whileCommitting('log'), await isOpened()]).toEqual([
        true,
        false,
        true,
      ]);
      expect(warnings).toEqual([expect.stringContaining('no write to it is committing')]);
      expect(await db.sql(`show global status like 'Com_lock_tables'`)).toMatchObject([{ Value: '0' }]);
    });

    test('an import that sets gtid_purged under an idle stream is a gap', async () => {
      const db = await database();
      const reader = await follow(db.url);
      await db.sql(`set global gtid_purged = '+bbbbbbbb-0000-0000-0000-000000000000:1-9'`);
      await expect(reader.drain()).rejects.toMatchObject({ code: 'unavailable' });
      await reader.stop();
      await expect(follow(db.url, { from: reader.checkpoint() })).rejects.toMatchObject({ code: 'gap' });
    });
    return;
  }
  test('where letter case does not count, DDL finds its table under any spelling', async () => {
    const db = await database('create table Orders (id int primary key, a int)');
    const reader = await follow(db.url, { tables: ['Orders'], exclude_columns: ['Orders.a'] });
    await db.sql(
      `alter table ${db.name.toUpperCase()}.ORDERS rename column A to z; insert into oRDERS values (1, 2); truncate ORDERS`,
    );
    expect(await reader.drain()).toMatchObject({ lines: ['insert orders 1', 'truncate orders'], stale: [] });
  });

  test('it takes over after a file and an offset', async () => {
    const db = await database(`${TABLE}; insert into t values (1, 'before')`);
    const [{ File, Position }] = (await db.sql('show master status')) as [{ File: string; Position: string }];
    await db.sql(`insert into t values (2, 'after')`);
    const reader = await follow(db.url, { start_after: `${File}:${Position}` });
    expect((await reader.drain()).lines).toEqual(['insert t 2,after']);
    await reader.stop();
    await expect(follow(db.url, { start_after: 'binlog.999999:4' })).rejects.toMatchObject({ code: 'gap' });
  });

  test('an incident stops the stream, but not one that starts after it', async () => {
    const db = await database('create table t (id int primary key, v text) engine = MyISAM');
    let reader = await follow(db.url);
    await db.sql('set global binlog_stmt_cache_size = 4096, max_binlog_stmt_cache_size = 4096');
    const overflowing = (await db.session()).sql(`insert into t values (1, repeat('x', 60000))`);
    await expect(overflowing).rejects.toThrow(/max_binlog_stmt_cache_size/);
    await db.sql('set global max_binlog_stmt_cache_size = default');
    const reading = async () => {
      for (;;) await reader.next();
    };
    await expect(reading()).rejects.toThrow(/left changes out of its binlog/);
    await reader.stop();
    const resumed = follow(db.url, { from: reader.checkpoint() }).then((again) => ((reader = again), reading()));
    await expect(resumed).rejects.toThrow(/left changes out of its binlog/);
    await reader.stop();

    reader = await follow(db.url);
    for (const id of [2, 3]) {
      await reader.stop();
      await db.sql(`insert into t values (${id}, 'after')`);
      reader = await follow(db.url, { from: reader.checkpoint() });
      expect((await reader.drain()).lines).toEqual([`insert t ${id},after`]);
    }
  });

  test('compressed events are read', async () => {
    const db = await database();
    const reader = await follow(db.url);
    await db.sql(`set global log_bin_compress = ON, log_bin_compress_min_len = 10;
      insert into t values (1, repeat('a', 30)); update t set v = repeat('b', 30); delete from t;
      truncate table /* long enough to compress */ t; set global log_bin_compress = OFF`);
    const { lines, changes } = await reader.drain();
    const [a, b] = ['a'.repeat(30), 'b'.repeat(30)];
    expect(lines).toEqual([`insert t 1,${a}`, `update t 1,${a} > 1,${b}`, `delete t 1,${b}`, 'truncate t']);
    for (const { transaction, offset } of changes) {
      const [event] = await db.sql(`show binlog events in '${transaction.binlog!.file}' from ${offset} limit 1`);
      expect(event!.Event_type).toContain('compressed');
    }
  });
});
