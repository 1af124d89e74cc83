import { setTimeout as sleep } from 'node:timers/promises';
import { startMariadb } from '../../test/servers/mariadb.ts';
import { startMysql } from '../../test/servers/mysql.ts';
import { owned } from '../../test/support/clean-up.ts';
import { eventually } from '../../test/support/eventually.ts';
import { faultyProxy } from '../../test/support/faulty-proxy.ts';
import { linkFaults, serverFaults, type Fault } from '../fault.ts';
import { query } from '../sql.ts';
import type { Source, Stage } from '../stage.ts';

const FLAVOURS = {
  MySQL: {
    start: startMysql,
    settings: { performance_schema: 'OFF', skip_replica_start: true },
    follow: (port: number) =>
      `change replication source to source_host = '127.0.0.1', source_port = ${port}, source_user = 'root', source_auto_position = 1`,
    position: 'select @@gtid_executed as position',
    reach: (position: string) => `select wait_for_executed_gtid_set('${position}', 1) as late`,
  },
  MariaDB: {
    start: startMariadb,
    settings: { log_slave_updates: true, skip_slave_start: true },
    follow: (port: number) =>
      `change master to master_host = '127.0.0.1', master_port = ${port}, master_user = 'root', master_use_gtid = current_pos`,
    position: 'select @@gtid_binlog_pos as position',
    reach: (position: string) => `select master_gtid_wait('${position}', 1) as late`,
  },
} as const;

/** A primary, and a replica that runs only when it has to catch up. */
export async function mysqlSource(stage: Stage, name: keyof typeof FLAVOURS): Promise<Source> {
  const { start, settings, follow, position, reach } = FLAVOURS[name];
  const startServer = (id: number) => owned(start({ settings: { ...settings, server_id: id } }));
  let [primary, replica] = await Promise.all([startServer(1), startServer(2)]);
  await query(primary.url, 'create database shop');
  const server = () => primary;
  const url = (): string => `${primary.url}/shop`;
  const link = await faultyProxy(url);

  async function catchUp(): Promise<void> {
    const [head] = await query(primary.url, position);
    await query(replica.url, follow(primary.port), 'start replica');
    await eventually(async () => (await query(replica.url, reach(head!.position!)))[0]!.late === '0');
    await query(replica.url, 'stop replica');
  }

  const purge: Fault = {
    name: `${name}: purged binlog`,
    weight: 3,
    needs: [server, link],
    copies: true,
    slow: true,
    async inject(_, struck) {
      link.refuse();
      await sleep(300);
      const logs = await query(primary.url, 'flush binary logs', 'show binary logs');
      await catchUp();
      stage.gapMade = true;
      // A log stays until the server has noticed that its readers are gone.
      const purged = async (): Promise<boolean> =>
        (await query(primary.url, `purge binary logs to '${logs.at(-1)!.Log_name}'`, 'show binary logs')).length === 1;
      await eventually(purged, { timeout: 3000 }).then(struck, () => {});
      link.heal();
    },
  };

  const promote: Fault = {
    name: `${name}: promoted replica`,
    weight: 3,
    needs: [server, link],
    slow: true,
    async inject(_, struck) {
      await catchUp();
      await stage.workload.stop();
      await catchUp();
      [primary, replica] = [replica, primary];
      link.cut();
      struck();
      stage.workload.start();
    },
  };

  return {
    url,
    link,
    schema: 'shop',
    faults: [...linkFaults('source', link), ...serverFaults(name, server), purge, promote],
  };
}
