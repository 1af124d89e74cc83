// PostgreSQL to replica tables on a second server: Tailrace against a subscription that drains the same backlog.
import { copyAndVerify } from './replica/copy-and-verify.ts';
import { drain, INSERTS, PGBENCH } from './replica/drain.ts';
import type { Suite } from './shared/bench.ts';
import { benchPostgres } from './shared/postgres.ts';

export default {
  scenarios: ['inserts', 'pgbench', 'verify'],
  engines: ['tailrace', 'subscription'],
  async run(bench) {
    const workers = { max_logical_replication_workers: 8, max_worker_processes: 16, wal_retrieve_retry_interval: 100 };
    const [source, target] = [await benchPostgres(bench), await benchPostgres(bench, workers)];
    const rig = { bench, source, target };
    if (bench.scenarios.includes('inserts')) await drain(rig, INSERTS);
    if (bench.scenarios.includes('pgbench')) await drain(rig, PGBENCH);
    if (bench.scenarios.includes('verify')) await copyAndVerify(rig);
  },
} satisfies Suite;
