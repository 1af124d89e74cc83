import { fileURLToPath } from 'node:url';
import { eventually } from '../../test/support/eventually.ts';
import { checkOrder, type Arrival } from '../check/order.ts';
import { asRow } from '../check/rows.ts';
import { PARTITIONS, topicReader } from '../check/topic-reader.ts';
import { Runner } from '../runner.ts';
import { RELAYED_TABLES } from '../schema.ts';
import { query } from '../sql.ts';
import type { Stage, Target } from '../stage.ts';
import type { Brokers } from './brokers.ts';

const CONSUMER = fileURLToPath(new URL('../actors/inbox-consumer.js', import.meta.url));
const STRICT = { replays: false, excusedUpTo: -1 };

/** Both relays, and a consumer. An event may repeat in its topic, but must take effect once, and in order. */
export async function relays(stage: Stage, kafka: Brokers): Promise<Target> {
  const { source } = stage;
  const tables = Object.values(RELAYED_TABLES);
  const to = { brokers: kafka.brokers, partitions: PARTITIONS };
  await query(source.url(), 'create table effects (seq serial primary key, tbl varchar(20), payload text)');
  const runners = Object.entries(RELAYED_TABLES).map(([relay, table]) => {
    const outbox = { relay, schema: `box_${table}`, ...to };
    return new Runner(stage, `${relay}-relay`, { name: table, source: { url: source.link.url }, outbox });
  });
  const migrated = await Promise.all(runners.map((runner) => runner.command('run', '--once')));
  if (migrated.includes(false)) throw new Error(`A relay did not start. See ${stage.folder}.`);
  const consumer = new Runner(stage, 'consumer', { url: source.link.url, kafka: to, tables }, [CONSUMER, stage.dist]);

  const readers = tables.map((table) => topicReader(kafka.direct, `outbox.event.${table}`));
  const delivered = new Set<string | null>();
  const isFirst = (payload: string | null): boolean => !delivered.has(payload) && !!delivered.add(payload);
  const count = async (from: string): Promise<number> =>
    Number((await query(source.url(), `select count(*) as count from ${from}`))[0]!.count);

  return {
    faults: [...runners, consumer].flatMap((runner) => runner.faults(source.link, { weight: 2 })),
    async settle() {
      const arrived = async (): Promise<boolean> => stage.ended || (await count('effects')) >= (await count('journal'));
      await eventually(arrived, { timeout: Infinity });
    },
    async check({ versions }) {
      const effects = await query(source.url(), 'select * from effects order by seq');
      await query(source.url(), `delete from effects where seq <= ${effects.at(-1)?.seq ?? 0}`);
      const findings = [];
      for (const [at, table] of tables.entries()) {
        const sent = (await readers[at]!()).filter(({ payload }) => isFirst(payload));
        const handled = effects.filter(({ tbl }) => tbl === table);
        findings.push(
          ...checkOrder(`outbox.event.${table}`, versions[table], sent.map(arrivalOf), STRICT),
          ...checkOrder(`effects of ${table}`, versions[table], handled.map(arrivalOf), STRICT),
        );
      }
      return findings;
    },
  };
}

function arrivalOf({ payload }: { payload?: string | null }): Arrival {
  const row = asRow(JSON.parse(payload!));
  return { id: row.id!, row, isState: false };
}
