import { expect } from 'vitest';
import { sharedKafka } from '../servers/kafka.ts';
import { startPostgres } from '../servers/postgres.ts';
import { eventually, faultyProxy, owned, startTailrace, tailrace } from '../support/index.ts';
import { doctorOf, ORDERS, replicaScene, sideBySide, statusOf } from './scene.ts';

const messagesOf = (obstacles: { message: string }[]) => obstacles.map(({ message }) => message).join('\n');

sideBySide({
  async 'a dead relay cannot warn, so status does: of retained WAL, of the time to the cap, and of the loss'() {
    const settings = { max_slot_wal_keep_size: '32MB', min_wal_size: '32MB', max_wal_size: '1GB' };
    const { config, source, arrived } = await replicaScene(ORDERS, await owned(startPostgres({ settings })));
    const writeWal = (megabytes: number) =>
      source.sql(`select pg_logical_emit_message(true, 'filler', repeat('x', ${megabytes * 1e6}))`);
    expect(await statusOf(config)).toMatchObject({ code: 1, sink: { state: 'not running' } });
    const run = startTailrace(['run'], config);
    await arrived('first');
    await tailrace(['verify'], config);
    expect(await statusOf(config)).toMatchObject({
      code: 0,
      ok: true,
      sink: { state: 'streaming', verification: { equal: true } },
    });

    await run.kill();
    await writeWal(10);
    const { code, sink } = await eventually(async () => {
      const status = await statusOf(config);
      expect(status.sink.secondsToCap).toBeGreaterThan(0);
      return status;
    });
    expect(code).toBe(1);
    expect(sink.lagBytes).toBeGreaterThan(10e6);
    expect(sink.headroomBytes).toBe(Number(await source.value('select safe_wal_size from pg_replication_slots')));
    expect(messagesOf(sink.problems)).toMatch(
      /Nobody is running it. The source keeps 1[\d.]+ MB.*\n.*will give up this sink's log in about/,
    );

    await writeWal(60);
    await source.sql('checkpoint');
    expect((await tailrace(['status'], config)).stdout).toContain('has given up log that this sink never got');
    expect(await tailrace(['teardown'], config)).toMatchObject({ code: 0 });
    expect(await source.sql('select from pg_replication_slots')).toEqual([]);
  },

  async 'an open transaction that keeps WAL is named, without its SQL, and spilling is counted'() {
    const server = await owned(startPostgres({ settings: { logical_decoding_work_mem: '64kB' } }));
    const { config, source, arrived } = await replicaScene(ORDERS, server);
    const run = startTailrace(['run'], config);
    await arrived('first');
    await run.printed('WAL is kept without limit');
    const open = await source.session();
    const pid = await open.value(
      `begin; insert into orders (note) select 'hunter2' from generate_series(1, 30000); select pg_backend_pid()`,
    );
    const { code, sink } = await eventually(async () => {
      const status = await statusOf(config);
      expect(status.sink.notes).toHaveLength(1);
      expect(status.sink.spilledBytes).toBeGreaterThan(0);
      return status;
    });
    expect(code).toBe(0);
    expect(sink.notes[0].remedy).toContain(`pg_terminate_backend(${pid})`);
    expect(sink.retainedBytes).toBeGreaterThan(2e6);
    expect(JSON.stringify(sink)).not.toContain('hunter2');
  },

  async 'behind Kafka it counts messages, and doctor checks the topics'() {
    const { config, order, arrived } = await replicaScene();
    const { url, brokers } = await sharedKafka();
    const upstream = { ...config, sinks: { events: { type: 'kafka', brokers } } };
    const downstream = { ...config, source: { url } };
    expect((await doctorOf(downstream)).faults).toContain('no change topics');
    await tailrace(['run', '--once'], upstream);
    expect(await doctorOf(downstream)).toMatchObject({ code: 0 });
    const run = startTailrace(['run'], downstream);
    await arrived('first');
    expect(await statusOf(downstream)).toMatchObject({ code: 0, sink: { state: 'streaming', lagEntries: 0 } });
    await run.stop();
    await order('second');
    await tailrace(['run', '--once'], upstream);
    await eventually(async () =>
      expect(await statusOf(downstream)).toMatchObject({ code: 1, sink: { lagEntries: 1 } }),
    );
  },

  async "it gives a stopped sink's own error"() {
    const { config, replica, order, arrived } = await replicaScene();
    const run = startTailrace(['run'], config);
    await arrived('first');
    await replica.sql(`alter table orders add constraint polite check (note <> 'rude')`);
    await order('rude');
    expect((await run.exited).code).toBe(1);
    const { code, stdout } = await tailrace(['status'], config);
    expect(code).toBe(1);
    expect(stdout).toMatch(/replica \(postgres\): failing[^]*Nobody is running it[^]*polite/);
  },

  async 'it shows a backfill, and still gives the retained WAL when the sink is silent'() {
    const { config, replica } = await replicaScene(
      `${ORDERS}; insert into orders (note) select n from generate_series(1, 50000) n; analyze`,
    );
    const proxy = await faultyProxy(replica.url);
    const slow = {
      ...config,
      sinks: { replica: { type: 'postgres', url: proxy.url, copy_rate: 500, chunk_bytes: 8192 } },
    };
    const run = startTailrace(['run'], slow);
    await eventually(async () =>
      expect((await tailrace(['status'], slow)).stdout).toMatch(/copying {2}public.orders, [1-9]\d?%/),
    );
    await run.stop();
    proxy.stall();
    const { code, sink } = await statusOf(slow);
    expect(code).toBe(1);
    expect(sink.retainedBytes).toBeGreaterThan(0);
    expect(messagesOf(sink.problems)).toContain('The sink does not answer.');
  },
});
