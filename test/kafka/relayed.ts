import { expect } from 'vitest';
import { eventually, postgresDatabase } from '../support/index.ts';
import { appOf, keepRunning, shop } from './shop.ts';

/** A database that is sent to Kafka, and a config that takes it from there to a replica. */
export async function relayed(schema: string, sink: Record<string, unknown> = {}, brokers?: string[]) {
  const upstream = await shop(schema, sink, brokers);
  const replica = await postgresDatabase();
  const [first, ...others] = upstream.brokers;
  const source = {
    url: `kafka://${first}`,
    topic_prefix: sink.topic_prefix,
    ...(others.length > 0 && { brokers: others }),
  };
  const configWith = (copy: object = {}, more: object = {}) => ({
    name: upstream.name,
    source: { ...source, ...more },
    sinks: { copy: { type: 'postgres', url: replica.url, ...copy } },
  });
  const downstream = appOf(configWith());
  const expectEqual = async (query = 'select * from items order by 1') =>
    expect(await replica.sql(query)).toEqual(await upstream.db.sql(query));
  return {
    ...upstream,
    replica,
    downstream,
    configWith,
    expectEqual,
    /** Runs each half in turn. */
    relayOnce: async (query?: string) => {
      await upstream.runOnce();
      await downstream.run({ once: true });
      await expectEqual(query);
    },
    startUpstream: async () => {
      keepRunning(upstream.app);
      await eventually(() => upstream.app.wait());
    },
    arrived: async (query?: string) => {
      await upstream.app.wait();
      await downstream.wait();
      await expectEqual(query);
    },
  };
}
