import { setTimeout as sleep } from 'node:timers/promises';
import { startStandby } from '../../test/servers/postgres-standby.ts';
import { startPostgres } from '../../test/servers/postgres.ts';
import { owned } from '../../test/support/clean-up.ts';
import { eventually } from '../../test/support/eventually.ts';
import { faultyProxy } from '../../test/support/faulty-proxy.ts';
import { linkFaults, serverFaults, type Fault } from '../fault.ts';
import { query } from '../sql.ts';
import type { Source, Stage } from '../stage.ts';

export async function postgresSource(stage: Stage): Promise<Source> {
  const version = Number(process.env.TAILRACE_TEST_POSTGRES_VERSION) || undefined;
  let primary = await owned(startPostgres({ version, settings: { deadlock_timeout: '100ms' } }));
  const server = () => primary;
  const link = await faultyProxy(() => primary.url);

  const dropSlot: Fault = {
    name: 'PostgreSQL: dropped slot',
    weight: 4,
    needs: [server],
    copies: true,
    async inject(random, struck) {
      const slots = await query(primary.url, `select slot_name from pg_replication_slots where plugin = 'pgoutput'`);
      if (slots.length === 0) return;
      const slot = `'${random.pick(slots).slot_name}'`;
      stage.gapMade = true;
      const evict = `select pg_terminate_backend(active_pid), pg_sleep(0.03) from pg_replication_slots where slot_name = ${slot}`;
      // Its reader may be back before the drop.
      await query(primary.url, evict, `select pg_drop_replication_slot(${slot})`).then(struck, () => {});
    },
  };

  const succeed = async (standby: Awaited<ReturnType<typeof startStandby>>): Promise<void> => {
    primary = Object.assign(standby, { bin: primary.bin });
    await query(primary.url, 'select pg_promote()');
  };
  const failover = { weight: 3, needs: [server, link], copies: true, slow: true };

  const promote: Fault = {
    ...failover,
    name: 'PostgreSQL: promoted standby',
    async inject(random, struck) {
      const standby = await owned(startStandby(primary));
      // It misses the last commits, which the sinks may already have.
      await standby.stop();
      await sleep(random.int(0, 500));
      await stage.workload.stop();
      await stage.journal.collect(primary.url, { doomed: true });
      stage.gapMade = true;
      await primary.remove();
      struck();
      await standby.start();
      await succeed(standby);
      await stage.journal.restart(primary.url);
      stage.workload.start();
    },
  };

  /** The outbox and the inbox are tables, so they can promise nothing of commits that the database itself loses. */
  const switchOver: Fault = {
    ...failover,
    name: 'PostgreSQL: promoted standby with every commit',
    async inject(_, struck) {
      const standby = await owned(startStandby(primary));
      const streaming = `select from pg_stat_wal_receiver where status = 'streaming'`;
      await eventually(async () => (await query(standby.url, streaming)).length > 0);
      stage.gapMade = true;
      // A clean stop sends the standby all that it lacks.
      await primary.stop();
      struck();
      await succeed(standby);
    },
  };

  const faults = [
    ...linkFaults('source', link),
    ...serverFaults('PostgreSQL', server),
    dropSlot,
    stage.relayed ? switchOver : promote,
  ];
  return { url: () => primary.url, link, schema: 'public', faults };
}
