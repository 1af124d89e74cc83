import { uniqueName } from '../../test/support/unique-name.ts';
import type { Bench } from '../shared/bench.ts';
import type { BenchDatabase, BenchPostgres } from '../shared/postgres.ts';

export interface Rig {
  bench: Bench;
  source: BenchPostgres;
  target: BenchPostgres;
}

export const replicaConfig = (source: BenchDatabase, target: BenchDatabase) => ({
  name: uniqueName('replica'),
  source: { url: source.url },
  sinks: { copy: { type: 'postgres', url: target.url } },
});

/** Compares a sum over the text of every row of every table. */
export async function assertEqual(source: BenchDatabase, target: BenchDatabase) {
  for (const { tablename } of await source.sql(`select tablename from pg_tables where schemaname = 'public'`)) {
    const checksum = `select count(*) || '/' || sum(hashtext(t::text)) as sum from ${tablename} t`;
    const [[expected], [actual]] = await Promise.all([source.sql(checksum), target.sql(checksum)]);
    if (expected.sum !== actual.sum) throw new Error(`The replica of ${tablename} differs from its source.`);
  }
}
