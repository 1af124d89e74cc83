import { Runner } from '../runner.ts';
import type { Stage, Target } from '../stage.ts';
import type { Brokers } from './brokers.ts';
import { replica } from './replica.ts';
import { topics } from './topics.ts';

/** Kafka as a source: a second process fills a replica from the topics. Nothing is emptied, as that stops it for good. */
export async function downstream(stage: Stage, kafka: Brokers): Promise<Target[]> {
  const { sinks, faults, ...checks } = await replica({ behindKafka: true });
  const runner = new Runner(stage, 'downstream', {
    name: 'exact',
    source: { url: `kafka://${kafka.brokers[0]}` },
    sinks,
  });
  const processFaults = runner.faults(kafka.link!, { takeover: false, weight: 2 });
  return [
    topics(stage, kafka, 'exact', 'exactly-once', false),
    { ...checks, faults: [...faults, ...processFaults], settle: () => runner.settle() },
  ];
}
