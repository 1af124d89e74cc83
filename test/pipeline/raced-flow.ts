import { expect } from 'vitest';
import { checkConfig } from '../../src/app/check-config.ts';
import { closeFlow, createFlow } from '../../src/app/flows.ts';
import { silentLogger } from '../../src/change/logger.ts';
import { TailraceError } from '../../src/index.ts';
import type { Database } from '../../src/change/source.ts';
import { ask } from '../../src/pipeline/commands.ts';
import { cleanUp, postgresDatabase, uniqueName } from '../support/index.ts';

type Read = 'readChunk' | 'lookUp';

/** Ends the session on the spot. All that it had not saved is lost, as after kill -9. */
export const crash = () => Promise.reject(new TailraceError('unavailable', 'crash'));

/** Table `t` into a replica, with a way to act just before or after the nth read of each kind. */
export async function racedFlow(schema: string, settings: { server?: { url: string }; chunk_bytes?: number } = {}) {
  const { server, ...sink } = settings;
  const [db, replica] = await Promise.all([postgresDatabase(schema, server), postgresDatabase()]);
  const sinks = { out: { type: 'postgres', url: replica.url, ...sink } };
  const config = checkConfig({ name: uniqueName('race'), source: { url: db.url, tables: ['t'] }, sinks });
  const flow = await createFlow(config, 'out', config.sinks.out!, silentLogger);
  cleanUp(() => closeFlow(flow));

  const hooks: Partial<Record<`${'before' | 'after'} ${Read}`, (nth: number) => unknown>> = {};
  const reads = { readChunk: 0, lookUp: 0 };
  const { source } = flow.options;
  const lock = source.lock.bind(source);
  source.lock = async (signal) => {
    const reader = await lock(signal);
    const database = reader.database as Pick<Database, Read> as Record<Read, (...args: unknown[]) => Promise<unknown>>;
    for (const kind of ['readChunk', 'lookUp'] as const) {
      const read = database[kind].bind(database);
      database[kind] = async (...args) => {
        const nth = ++reads[kind];
        await hooks[`before ${kind}`]?.(nth);
        const result = await read(...args);
        await hooks[`after ${kind}`]?.(nth);
        return result;
      };
    }
    return reader;
  };

  const stopping = new AbortController();
  cleanUp(() => stopping.abort());
  const rows = 'select * from t order by id';
  return {
    db,
    replica,
    flow,
    hooks,
    reads,
    once: () => flow.run(stopping.signal, { once: true }),
    backfill: () => ask(flow, { kind: 'backfill', tables: [], rebuild: false }, stopping.signal),
    expectEqual: async () => expect(await replica.sql(rows)).toEqual(await db.sql(rows)),
  };
}
