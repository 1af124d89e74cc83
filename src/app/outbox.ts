import { explain, hasCode, TailraceError } from '../change/error.ts';
import type { Logger } from '../change/logger.ts';
import type { Source } from '../change/source.ts';
import { openPool } from '../outbox/adapters/own-pool.ts';
import { persist } from '../outbox/background.ts';
import { DeadLetters } from '../outbox/consume/dead-letters.ts';
import type { GroupLag, KafkaOptions } from '../outbox/kafka/options.ts';
import type { Options } from '../outbox/options.ts';
import { arrivalTest, awaitArrival, requireNoneParked, type HasArrived } from '../outbox/relay/arrival.ts';
import { forgetCheckpoint } from '../outbox/relay/checkpoint.ts';
import { Leases } from '../outbox/relay/leases.ts';
import { logContext, openLogSource } from '../outbox/relay/log-source.ts';
import { tableNameOf } from '../outbox/relay/mapping.ts';
import { openTable, type ReadingOptions } from '../outbox/relay/plan.ts';
import { givesUpOnce, Relay } from '../outbox/relay/relay.ts';
import { replay, type ReplaySelection } from '../outbox/relay/replay.ts';
import { Sagas } from '../outbox/sagas/sagas.ts';
import { DEFAULT_SCHEMA } from '../outbox/sql/schema-name.ts';
import { isRefusal } from '../outbox/sql/error-code.ts';
import { installedVersion, migrate, migrationSql, requireMigrated } from '../outbox/sql/migrate.ts';
import { sql } from '../outbox/sql/statement.ts';
import { dialects, Store } from '../outbox/sql/store.ts';
import { loadSource } from './sources.ts';
import type { Job } from './supervise.ts';

export type { DeadLetter } from '../outbox/consume/dead-letters.ts';
export { DURATION, milliseconds, type Duration } from '../outbox/duration.ts';
export type { SagaRecord } from '../outbox/sagas/sagas.ts';
export type { SagaStatus } from '../outbox/sagas/state.ts';

export interface OutboxStatus {
  readonly table: string;
  readonly relay: 'poll' | 'log';
  /** How many relays are at work, in any process. */
  readonly relays: number;
  readonly pending: number;
  readonly oldestAgeMs: number | undefined;
  /** The WAL that the log relay's slot keeps, even if that relay is no longer used. */
  readonly retainedBytes: number | undefined;
  readonly deadLetters: Readonly<Record<'parked' | 'retrying' | 'held', number>>;
  readonly sagas: Readonly<Record<'running' | 'compensating' | 'stuck', number>>;
  readonly groups: readonly GroupLag[];
  /** Why the groups' lag is unknown. */
  readonly groupsError?: string;
}

/** A config's `outbox` section at work. Each call opens what it needs, and closes it. */
export class ConfiguredOutbox {
  /** How many events this object's relay has sent. */
  sent = 0;
  readonly #options: Options;
  readonly #url: string;
  readonly #log: Logger;
  readonly #reading: ReadingOptions;

  constructor({ outbox, source }: { outbox?: Options | undefined; source?: { url: string } }, log: Logger) {
    // Dead letters and sagas need only a database.
    this.#options = outbox ?? { relay: 'poll', schema: DEFAULT_SCHEMA, topic: '', create_topics: false };
    this.#url = outbox?.url ?? source?.url ?? '';
    if (!/^(postgres|mysql|mariadb)/.test(this.#url)) {
      throw new TailraceError('config', 'The outbox needs a database.', { remedy: 'Set outbox.url.' });
    }
    this.#log = log;
    this.#reading = {
      ...this.#options,
      url: this.#url,
      orderBy: outbox?.order_by,
      afterGap: outbox?.after_gap,
      batchSize: outbox?.batch_size,
    };
  }

  job(once: boolean): Job {
    return {
      name: 'outbox',
      run: (signal) => this.#run(signal, once),
      retainedBytes: () => this.#use((store) => this.#retainedBytes(store)),
    };
  }

  /** Resolves once all that is committed now has been sent. It relays nothing itself, and waits out outages. */
  async wait(signal: AbortSignal): Promise<void> {
    const log = this.#log;
    await this.#use(async (store) => {
      let source: Source | undefined;
      let hasArrived: HasArrived | undefined;
      const work = async (): Promise<void> => {
        if (this.#options.table === undefined && (await installedVersion(store)) === 0) return;
        const table = await openTable(store, this.#reading);
        if (this.#options.relay === 'log') source ??= await openLogSource(this.#url, table.mapping, log);
        await awaitArrival(table, (hasArrived ??= await arrivalTest(table, source)), signal);
        await requireNoneParked(table);
      };
      const giveUp = (error: unknown): boolean => isRefusal(error) || hasCode(error, 'rejected');
      await persist(work, { signal, log, subject: 'Waiting for the outbox', giveUp }).finally(() => source?.close());
    });
    signal.throwIfAborted();
  }

  /** Our tables, the rights on them, and what the log relay needs. */
  async sql(): Promise<string> {
    const dialect = dialects[this.#url.startsWith('postgres') ? 'postgresql' : 'mysql'];
    const { schema, relay } = this.#options;
    const scripts = [migrationSql(dialect.name, schema)];
    const user = decodeURIComponent(new URL(this.#url).username);
    if (dialect.name === 'postgresql' && user) {
      const grantee = `SCHEMA ${dialect.quote(schema)} TO ${dialect.quote(user)};`;
      scripts.push(`GRANT USAGE ON ${grantee}\nGRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN ${grantee}`);
    }
    if (relay === 'log') scripts.push(await this.#use((store) => this.#logSql(store)));
    return scripts.join('\n');
  }

  /** Removes the log relay's slot and publication. The tables, and the events in them, stay. */
  teardown(): Promise<string[]> {
    return this.#use(async (store) => {
      if (this.#options.relay === 'poll' && (await this.#retainedBytes(store)) === undefined) return [];
      const { schema, name } = await tableNameOf(store, this.#options.table);
      const source = await openLogSource(this.#url, { schema, name }, this.#log);
      const removed = await source.teardown().finally(() => source.close());
      if ((await installedVersion(store)) > 0) await forgetCheckpoint({ store, name: `${schema}.${name}` });
      return removed;
    });
  }

  /** Only reads. Rejects with a `setup` error until the tables have been made. */
  status(): Promise<OutboxStatus> {
    return this.#use(async (store) => {
      const table = await openTable(store, this.#reading);
      return {
        table: table.name,
        relay: this.#options.relay,
        relays: await new Leases(store, table.name, 'poll').relays(),
        pending: await table.countPending(),
        oldestAgeMs: await table.oldestAgeMs(),
        retainedBytes: await this.#retainedBytes(store),
        deadLetters: await new DeadLetters(store).counts(),
        sagas: await new Sagas(store).counts(),
        ...(await this.#groups()),
      };
    });
  }

  replay(selection: ReplaySelection): Promise<number> {
    return this.#use(async (store) => replay(await openTable(store, this.#reading), this.#kafka(), selection));
  }

  deadLetters<Result>(work: (letters: DeadLetters) => Promise<Result>): Promise<Result> {
    return this.#use((store) => requireMigrated(store).then(() => work(new DeadLetters(store))));
  }

  sagas<Result>(work: (sagas: Sagas) => Promise<Result>): Promise<Result> {
    return this.#use((store) => requireMigrated(store).then(() => work(new Sagas(store))));
  }

  async #run(signal: AbortSignal, once: boolean): Promise<void> {
    const log = this.#log;
    const settings = {
      ...this.#reading,
      to: this.#kafka(),
      log,
      onSent: (count: number): void => void (this.sent += count),
    };
    await this.#use(async (store) => {
      let relay: Relay | undefined;
      const open = async (): Promise<void> => {
        await migrate(store);
        if (settings.relay === 'poll' && (await this.#retainedBytes(store)) !== undefined) {
          log.warn(
            {},
            'The log relay\'s slot is still there, and keeps WAL. If it is not coming back, run "tailrace teardown outbox".',
          );
        }
        relay = await Relay.open(store, settings);
      };
      await persist(open, { signal, log, subject: 'The outbox relay', giveUp: once ? givesUpOnce : isRefusal });
      if (!relay) return;
      const { table } = relay.plan;
      log.info({ table: table.name, relay: settings.relay }, 'Relaying the outbox.');
      if (!once) return relay.run(signal, isRefusal);
      await relay.runOnce(signal);
      await requireNoneParked(table);
    });
  }

  async #logSql(store: Store): Promise<string> {
    const table = await tableNameOf(store, this.#options.table);
    const context = logContext(this.#url, table, this.#log);
    const exists = (await store.dialect.columns(store.run, table.schema, table.name)).length > 0;
    if (exists || store.dialect.name === 'mysql')
      return (await loadSource(this.#url)).setupSql({ url: this.#url, insertsOnly: true }, context);
    const { defaultName } = await import('../sources/postgres/slot.ts');
    const { createPublicationSql } = await import('../sources/postgres/publication.ts');
    return createPublicationSql(defaultName(context), [table], { version: 0, insertsOnly: true });
  }

  async #groups(): Promise<Pick<OutboxStatus, 'groups' | 'groupsError'>> {
    if (!this.#options.brokers) return { groups: [] };
    const { groupLags } = await import('../outbox/kafka/group-lag.ts');
    try {
      return { groups: await groupLags(this.#kafka(), this.#options.consumer_groups) };
    } catch (error) {
      if (!hasCode(error, 'unavailable', 'setup')) throw error;
      return { groups: [], groupsError: explain(error) };
    }
  }

  async #retainedBytes(store: Store): Promise<number | undefined> {
    if (store.dialect.name === 'mysql') return undefined;
    // Through our own pool, since the source's session settings must not reach a pooler.
    const { defaultName } = await import('../sources/postgres/slot.ts');
    const slot = defaultName(logContext(this.#url, await tableNameOf(store, this.#options.table), this.#log));
    const [row] = await store.run(sql`
      SELECT coalesce(pg_current_wal_lsn() - restart_lsn, 0)::text AS bytes FROM pg_replication_slots WHERE slot_name = ${slot}`);
    return row && Number(row.bytes);
  }

  #kafka(): KafkaOptions {
    const { brokers } = this.#options;
    if (brokers) return { ...this.#options, brokers };
    throw new TailraceError('config', 'The outbox has nowhere to send events.', {
      remedy: 'Set outbox.brokers, as in [localhost:9092].',
    });
  }

  async #use<Result>(work: (store: Store) => Promise<Result>): Promise<Result> {
    const pool = await openPool(this.#url);
    try {
      return await work(new Store(pool.adapter, this.#options.schema));
    } finally {
      await pool.close();
    }
  }
}
