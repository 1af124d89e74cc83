import { fault, orElse, warning, type Examination, type Finding } from '../../change/finding.ts';
import { MIN_IN_SYNC, topicConfig, type TopicConfig } from './admin.ts';
import type { Cluster } from './cluster.ts';
import { check, means } from './error.ts';
import { createTopicsV7, metadataV12 } from './library.ts';
import type { TopicOptions } from './options.ts';

/** Their bits among a topic's authorized operations. */
const OPERATIONS = { Read: 3, Write: 4, Describe: 8 };
const BROKER_DEFAULT = -1;

export function aclRemedy(resource: string, operations: readonly string[]): string {
  const flags = operations.map((operation) => `--operation ${operation}`).join(' ');
  return `Run: kafka-acls.sh --bootstrap-server BROKER --add --allow-principal User:NAME ${flags} ${resource}`;
}

/** Whether we may use or create these topics, and whether they would survive the loss of a broker. */
export async function* examineTopics(
  cluster: Cluster,
  names: readonly string[],
  options: Partial<TopicOptions>,
): Examination {
  const { topics } = await cluster.ask(metadataV12.api, [...names], false, true);
  const faults: Finding[] = [];
  const risks: Finding[] = [];
  for (const topic of topics) {
    const { errorCode: error, topicAuthorizedOperations: rights, partitions } = topic;
    const name = topic.name!;
    if (means(error, 'UNKNOWN_TOPIC_OR_PARTITION')) {
      const trial = await tryCreating(cluster, name, options);
      if ('level' in trial) faults.push(trial);
      else if (trial.replicationFactor === 1) risks.push(...durabilityRisks(name, 1, {}));
      continue;
    }
    const isHidden = means(error, 'TOPIC_AUTHORIZATION_FAILED');
    const lacking = Object.entries(OPERATIONS).flatMap(([operation, bit]) =>
      // Brokers that report no rights send a negative number.
      isHidden || (rights >= 0 && (rights & (1 << bit)) === 0) ? [operation] : [],
    );
    if (lacking.length > 0) {
      const remedy = aclRemedy(`--topic ${name}`, isHidden ? [...lacking, 'Create'] : lacking);
      faults.push(fault(`The user lacks ${lacking.join(', ')} on topic ${name}.`, remedy));
    } else {
      check(error, `describe topic ${name}`);
      const replicas = partitions[0]!.replicaNodes.length;
      const config = await topicConfig(cluster, name);
      risks.push(...durabilityRisks(name, replicas, config));
      if (partitions.some(({ isrNodes }) => isrNodes.length < Math.min(Number(config[MIN_IN_SYNC] ?? 1), replicas))) {
        faults.push(fault(`Topic ${name} has too few replicas in sync to take writes.`, 'Bring its brokers back.'));
      }
    }
  }
  yield* orElse(faults, `Its user may use or create each topic (${names.length}).`);
  if (faults.length === 0 || risks.length > 0) yield* orElse(risks, 'Its topics survive the loss of a broker.');
}

async function tryCreating(
  cluster: Cluster,
  name: string,
  options: Partial<TopicOptions>,
): Promise<Finding | { replicationFactor: number }> {
  if (options.create_topics === false) {
    return fault(
      `Topic ${name} does not exist, and create_topics is false.`,
      'Let Tailrace create it, or start "tailrace run", which prints the command with the right settings.',
    );
  }
  const { partitions: numPartitions = BROKER_DEFAULT, replication_factor: replicationFactor = BROKER_DEFAULT } =
    options;
  const wanted = [{ name, numPartitions, replicationFactor, assignments: [], configs: [] }];
  const trial = (await cluster.ask(createTopicsV7.api, wanted, 30_000, true)).topics[0]!;
  if (means(trial.errorCode, 'TOPIC_AUTHORIZATION_FAILED')) {
    return fault(`The user may not create topic ${name}.`, aclRemedy(`--topic ${name}`, ['Create', 'Read', 'Write']));
  }
  check(trial.errorCode, `create topic ${name}`, trial.errorMessage);
  return trial;
}

function* durabilityRisks(name: string, replicas: number, config: TopicConfig): Generator<Finding> {
  const alter = (setting: string): string =>
    `Run: kafka-configs.sh --bootstrap-server BROKER --alter --topic ${name} --add-config ${setting}`;
  if (replicas === 1) {
    return yield warning(
      'Topics have one replica, so losing a broker loses changes.',
      'Set "replication_factor: 3", and spread existing topics with kafka-reassign-partitions.sh.',
    );
  }
  if (config[MIN_IN_SYNC] === '1') {
    yield warning(`Topic ${name} acknowledges what only its leader has.`, alter(`${MIN_IN_SYNC}=2`));
  }
  if (config['unclean.leader.election.enable'] === 'true') {
    yield warning(
      `Topic ${name} lets a replica that lacks changes lead.`,
      alter('unclean.leader.election.enable=false'),
    );
  }
}
