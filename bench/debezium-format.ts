// PostgreSQL to Kafka in Debezium's own format, with embedded schemas: the same bytes from both engines.
import type { Suite } from './shared/bench.ts';
import { benchKafka } from './shared/kafka.ts';
import { debezium, tailrace } from './to-kafka/engines.ts';
import { postgresSource } from './to-kafka/postgres.ts';
import { throughput, type Workload } from './to-kafka/throughput.ts';

const BACKLOG: Workload = { title: 'Backlog with embedded schemas', rows: 500_000, perTransaction: 100, times: 3 };
/** The modes of the tuned connector. */
const FORMAT = { decimals: 'string', times: 'isostring', context_headers: false };
const JSON_CONVERTER = 'org.apache.kafka.connect.json.JsonConverter';

/** Naming the converters in a connector turns their schemas back on. */
const withSchemas = (compression: string) => ({
  'key.converter': JSON_CONVERTER,
  'value.converter': JSON_CONVERTER,
  'producer.override.compression.type': compression,
});

export default {
  scenarios: ['schemas'],
  // Schemas make a message five times as large, so compression may pay where it otherwise does not.
  engines: ['tailrace', 'debezium', 'debezium-uncompressed'],
  async run(bench) {
    const [source, kafka] = await Promise.all([postgresSource(bench), benchKafka(bench)]);
    const engines = bench.engines.includes('tailrace') ? [tailrace(bench, kafka, { debezium: FORMAT })] : [];
    const peers = bench.engines.filter((name) => name !== 'tailrace');
    if (peers.length > 0) {
      const engine = await debezium(bench, kafka, { tuned: true });
      // They share one worker, so the first warms it for both.
      engines.push(
        ...peers.map((name, at) => engine(name, at ? 0 : 4, withSchemas(name === 'debezium' ? 'lz4' : 'none'))),
      );
    }
    await throughput({ bench, source, kafka, engines }, 'schemas', BACKLOG);
  },
} satisfies Suite;
