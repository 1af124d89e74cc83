import { tailrace as library } from '../../src/index.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { cleanUp, postgresDatabase, readTopic, uniqueName } from '../support/index.ts';
import { operatorOf, rowsOf } from './topic-target.ts';

export const quiet = { log: { info() {}, warn() {}, error() {} } };
export const appOf = (config: object) => library(config as Parameters<typeof library>[0], quiet);

/** Runs until the test ends, or it fails. */
export function keepRunning(app: ReturnType<typeof appOf>) {
  const stop = new AbortController();
  const running = app.run({ signal: stop.signal });
  const ended = running.catch(() => {});
  cleanUp(() => (stop.abort(), ended));
  return { running };
}

/** A database, and a config that sends it to Kafka. `brokers` is where the test itself looks. */
export async function shop(schema: string, sink: object = {}, brokers?: string[]) {
  brokers ??= (await sharedKafka()).brokers;
  const db = await postgresDatabase(schema);
  const name = uniqueName('shop');
  const config = { name, source: { url: db.url }, sinks: { out: { type: 'kafka', brokers, partitions: 3, ...sink } } };
  const app = appOf(config);
  const topic = (table: string) => `${name}.public.${table}`;
  return {
    ...operatorOf(brokers),
    db,
    name,
    brokers,
    config,
    app,
    topic,
    runOnce: () => app.run({ once: true }),
    records: (table: string, kcatArgs?: string[]) => readTopic(brokers, topic(table), kcatArgs),
    rows: async (table: string) => (await rowsOf(brokers, topic(table))).sort((a, b) => Number(a.id) - Number(b.id)),
  };
}
