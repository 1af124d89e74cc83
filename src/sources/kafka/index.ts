import { randomUUID } from 'node:crypto';
import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import type { Source } from '../../change/source.ts';
import { offsetsAt, partitionsOf } from '../../clients/kafka/admin.ts';
import { Cluster } from '../../clients/kafka/cluster.ts';
import { check, means } from '../../clients/kafka/error.ts';
import type { Plan } from '../../clients/kafka/group-member.ts';
import { deleteGroupsV2 } from '../../clients/kafka/library.ts';
import { Catalog } from './catalog.ts';
import { Membership } from './membership.ts';
import type { Options } from './options.ts';
import { laneName, reached, writePosition } from './position.ts';
import { KafkaReader, type Generation } from './reader.ts';

export function createSource(settings: Options, context: FlowContext): Source {
  const options = { ...settings, brokers: brokersOf(settings) };
  const cluster = new Cluster(options);
  const catalog = new Catalog(cluster, options, context);
  const membership = new Membership(options, `${context.name}.tailrace-${context.sinkName}`);
  const latestVersion = (topic: string): number => catalog.definitionsOf(topic).at(-1)?.version ?? 0;

  const plan: Plan = async () => {
    const topics = await catalog.topics();
    const versions = topics.map(
      (topic) => [topic.name, { id: catalog.identityOf(topic), version: latestVersion(topic.name) }] as const,
    );
    const generation: Generation = { id: randomUUID(), topics: Object.fromEntries(versions) };
    // Debezium's topics do not say where a layout ends, so two processes could not agree on it.
    return { partitions: topics.flatMap(partitionsOf), note: JSON.stringify(generation), wholeTopics: !catalog.isOurs };
  };

  return {
    async lock(signal) {
      const topics = await catalog.topics();
      catalog.check(topics);
      const assignment = await membership.take(
        topics.map(({ name }) => name),
        plan,
        signal,
      );
      return new KafkaReader({ options, context, cluster, catalog, membership }, assignment, signal);
    },
    isLocked: () => membership.hasMembers(cluster),
    async mark() {
      const topics = await catalog.topics();
      const ids = new Map(topics.map(({ name, id }) => [name, id]));
      const ends = await offsetsAt(cluster, topics.flatMap(partitionsOf), 'end');
      return Object.fromEntries(
        ends.map((end) => [
          laneName(end),
          writePosition({ ...end, topicId: ids.get(end.topic)!, version: latestVersion(end.topic) }),
        ]),
      );
    },
    reached,
    async teardown() {
      const { group } = membership;
      const coordinator = cluster.broker(await cluster.coordinator('group', group));
      const [outcome] = (await coordinator.request(deleteGroupsV2.api, [group])).results;
      if (means(outcome!.errorCode, 'GROUP_ID_NOT_FOUND')) return [];
      check(outcome!.errorCode, `delete group ${group}`);
      return [`consumer group ${group}`];
    },
    async close() {
      await membership.leave();
      cluster.close();
    },
  };
}

export async function setupSql(): Promise<string> {
  return '-- The source is Kafka, so there is nothing to set up in a database.\n';
}

export function brokersOf({ url, brokers = [] }: Options): string[] {
  const { hostname, port, username, password, pathname, search } = new URL(url);
  if (hostname && !username && !password && pathname.length <= 1 && !search)
    return [`${hostname}:${port || 9092}`, ...brokers];
  throw new TailraceError('config', "A Kafka source's URL is kafka://host:port, and no more.", {
    remedy: 'Put a login under "sasl", and more brokers under "brokers".',
  });
}
