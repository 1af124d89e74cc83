import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pg from 'pg';
import { runProgram } from '../../src/app/demo/install.ts';
import { startPostgres } from '../../test/servers/postgres.ts';
import { uniqueName } from '../../test/support/unique-name.ts';
import type { Bench } from './bench.ts';

export type BenchPostgres = Awaited<ReturnType<typeof benchPostgres>>;
export type BenchDatabase = Awaited<ReturnType<BenchPostgres['database']>>;

/** PostgreSQL 18, with fsync off so that the disk is not what is measured. */
export async function benchPostgres(bench: Bench, settings: Record<string, string | number> = {}) {
  const server = await bench.own(
    startPostgres({
      version: 18,
      // No checkpoint or vacuum may fall into one engine's turn.
      settings: {
        shared_buffers: '1GB',
        max_wal_size: '20GB',
        checkpoint_timeout: '1h',
        autovacuum: 'off',
        ...settings,
      },
    }),
  );
  const connect = async (url: string) => {
    const client = new pg.Client(url);
    await client.connect();
    bench.defer(() => client.end());
    return client;
  };
  const admin = await connect(server.url);

  /** A new database with `schema` run in it. */
  async function database(schema = '') {
    const name = uniqueName('db');
    await admin.query(`create database ${name}`);
    const url = Object.assign(new URL(server.url), { pathname: name }).href;
    const client = await connect(url);
    await client.query(schema);
    return {
      name,
      url,
      client,
      /** The rows of one statement. */
      sql: async (text: string, parameters?: unknown[]) => (await client.query(text, parameters)).rows,
      /** Has pgbench commit `statement` at random times, `perSecond` on average. Returns how often it did. */
      async writeAtRate(statement: string, perSecond: number, seconds: number) {
        const script = join(server.folder, `${name}.sql`);
        await writeFile(script, statement);
        const flags = ['--no-vacuum', '--protocol=prepared', `--rate=${perSecond}`, `--time=${seconds}`];
        const report = await runProgram(join(server.bin, 'pgbench'), [...flags, `--file=${script}`, url]);
        return Number(/actually processed: (\d+)/.exec(report)![1]);
      },
      async drop() {
        await client.end();
        await admin.query(`drop database ${name} with (force)`);
      },
    };
  }

  return Object.assign(server, { database });
}
