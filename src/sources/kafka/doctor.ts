import type { BacklogGauge } from '../../change/backlog.ts';
import type { FlowContext } from '../../change/context.ts';
import { faultOf, ok, type Candidate, type Examination } from '../../change/finding.ts';
import type { Sink } from '../../change/sink.ts';
import { Cluster } from '../../clients/kafka/cluster.ts';
import { Catalog } from './catalog.ts';
import { brokersOf, createSource } from './index.ts';
import type { Options } from './options.ts';
import { laneFault, readPosition } from './position.ts';

export async function* examineServer(options: Options): Examination {
  const cluster = clusterOf(options);
  await cluster.topics([]).finally(() => cluster.close());
  yield ok('Kafka answers.');
}

export async function* examineFlow(
  options: Options,
  context: FlowContext,
  sink: Pick<Sink, 'unsent' | 'needsVisible'>,
): Examination {
  const [cluster, source] = [clusterOf(options), createSource(options, context)];
  try {
    const catalog = new Catalog(cluster, { ...options, sink }, context);
    const topics = await catalog.topics();
    catalog.check(topics);
    await source.isLocked();
    yield ok(`The user may see its consumer group, and each change topic can feed it (${topics.length}).`);
  } finally {
    cluster.close();
    await source.close();
  }
}

/** Debezium's topics tell of their tables only in their records, so they give none. */
export async function listTables(options: Options, context: FlowContext): Promise<Candidate[]> {
  const cluster = clusterOf(options);
  const catalog = new Catalog(cluster, options, context);
  const topics = await catalog.topics().finally(() => cluster.close());
  return topics
    .flatMap(({ name }) => catalog.definitionsOf(name).slice(-1))
    .map(({ table }) => ({ table, faults: [] }));
}

export function createGauge(options: Options, context: FlowContext): BacklogGauge {
  const source = createSource(options, context);
  return {
    async read(saved) {
      const lanes = Object.entries(await source.mark()).map(([name, text]) => {
        const [end, own] = [readPosition(text), saved[name] ? readPosition(saved[name]) : undefined];
        return { name, end, at: own?.topicId === end.topicId ? own : undefined };
      });
      const stopped = lanes.find(({ at }) => at?.fault);
      return {
        owned: await source.isLocked(),
        lanes: lanes.map(({ name }) => name),
        lagEntries: lanes.reduce((sum, { end, at }) => sum + Math.max(0, end.offset - (at?.offset ?? 0)), 0),
        halt: stopped && faultOf(laneFault(stopped.name, stopped.at!)),
      };
    },
    close: () => void source.close().catch(() => {}),
  };
}

function clusterOf(options: Options): Cluster {
  return new Cluster({ ...options, brokers: brokersOf(options) });
}
