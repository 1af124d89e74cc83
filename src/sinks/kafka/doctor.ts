import type { FlowContext } from '../../change/context.ts';
import { fault, ok, type Examination } from '../../change/finding.ts';
import type { Table } from '../../change/table.ts';
import { Cluster } from '../../clients/kafka/cluster.ts';
import { aclRemedy, examineTopics } from '../../clients/kafka/doctor.ts';
import { KafkaError } from '../../clients/kafka/error.ts';
import { SchemaHistory } from '../../clients/kafka/schema-history.ts';
import { createEncoder } from '../../formats/messages/encoder.ts';
import { namesOf } from './names.ts';
import type { Options } from './options.ts';

export async function* examine(options: Options, context: FlowContext, tables: readonly Table[]): Examination {
  const cluster = new Cluster(options);
  const { prefix, checkpointTopic, transactionalId: id } = namesOf(options, context);
  try {
    const history =
      options.schema_history && !options.debezium ? [new SchemaHistory(cluster, prefix).ledger.topic] : [];
    const encoder = createEncoder(prefix, options);
    const topics = new Set([checkpointTopic, ...history, ...tables.flatMap((table) => encoder.topicOf(table) ?? [])]);
    yield* examineTopics(cluster, [...topics], options);
    if (!id) return;
    // Taking the id would show the right to write too, but would fence the sink's owner.
    await cluster.coordinator('transactional id', id);
    yield ok(`Transactional id ${id} has a coordinator.`);
  } catch (error) {
    if (!(error instanceof KafkaError && error.refusal === 'TRANSACTIONAL_ID_AUTHORIZATION_FAILED')) throw error;
    yield fault(`The user may not use transactional id ${id}.`, aclRemedy(`--transactional-id ${id}`, ['Write']));
  } finally {
    cluster.close();
  }
}
