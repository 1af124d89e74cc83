import { randomBytes } from 'node:crypto';
import { tailrace, type Config, type RowChange } from '../../src/index.ts';
import { startPostgres } from '../servers/postgres.ts';
import { cleanUp, eventually, owned, temporaryFolder, uniqueName, type PostgresDatabase } from '../support/index.ts';

/** Too large, and too random, for PostgreSQL to keep in the row or to log when another column changes. */
export const largeText = () => randomBytes(6000).toString('base64');

interface FeedOptions {
  source?: Partial<Config['source']>;
  sink?: object;
  /** Called before the changes are taken. */
  write?: (changes: RowChange[]) => unknown;
}

/** A pipeline into a list. */
export function feed(url: string, options: FeedOptions = {}) {
  const name = uniqueName('feed');
  const checkpoint = temporaryFolder();
  const changes: RowChange[] = [];
  const warnings: string[] = [];
  const warn = (_: object, message: string) => void warnings.push(message);
  const open = ({ source, sink, write } = options) => {
    const take = async (batch: RowChange[]) => {
      await write?.(batch);
      for (const change of batch) changes.push(change);
    };
    return tailrace(
      { name, source: { url, ...source }, sinks: { out: { type: 'custom', checkpoint, write: take, ...sink } } },
      { log: { info() {}, warn, error: warn } },
    );
  };

  return {
    name,
    slot: `tailrace_${name}_out`,
    checkpoint,
    changes,
    warnings,
    open,
    /** Returns the changes that this run delivered. */
    async once(other?: FeedOptions) {
      await open(other).run({ once: true });
      return changes.splice(0);
    },
    /** Runs until the test ends. `next` returns what has arrived, once that is all that was committed. */
    async start(other?: FeedOptions) {
      const app = open(other);
      const stopping = new AbortController();
      const running = app.run({ signal: stopping.signal });
      running.catch(() => {});
      const stop = () => (stopping.abort(), running);
      cleanUp(() => stop().catch(() => {}));
      const next = async () => {
        await Promise.race([running, app.wait()]);
        return changes.splice(0);
      };
      return { app, running, stop, next, first: await next() };
    },
  };
}

/** `['insert', { id: 1 }]`: each change with its new row, or else its old one. */
export const brief = (changes: RowChange[]) => changes.map(({ op, before, after }) => [op, after ?? before]);

export const slotsOf = async (db: PostgresDatabase) =>
  (await db.sql('select slot_name from pg_replication_slots where database = current_database()')).map(
    (row) => row.slot_name,
  );

export const publicationsOf = async (db: PostgresDatabase) =>
  (await db.sql('select pubname from pg_publication')).map((row) => row.pubname);

/** A server on which a commit can be left waiting for a standby: in the log, but hidden from queries. */
export const startServerWithAbsentStandby = () =>
  owned(startPostgres({ settings: { synchronous_standby_names: 'absent', synchronous_commit: 'local' } }));

/** Returns what makes the commit visible. */
export async function commitInvisibly(db: PostgresDatabase, statements: string) {
  const session = await db.session();
  const pid = await session.value('select pg_backend_pid()');
  const committed = session.sql(`begin; set local synchronous_commit = on; ${statements}; commit`);
  committed.catch(() => {});
  await eventually(
    async () => (await db.value('select wait_event from pg_stat_activity where pid = $1', [pid])) === 'SyncRep',
  );
  return async () => {
    await db.sql('select pg_cancel_backend($1)', [pid]);
    await committed;
  };
}
