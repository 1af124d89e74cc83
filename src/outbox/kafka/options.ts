import { TailraceError } from '../../change/error.ts';
import type { ConnectionOptions, TopicOptions } from '../../clients/kafka/options.ts';

export const DEFAULT_TOPIC = 'outbox.event.{aggregate_type}';
export const TOPIC_TEMPLATE = /^([\w.-]|\{aggregate_type\})+$/;

/** The same keys as in the config file. */
export interface KafkaOptions extends ConnectionOptions, Partial<TopicOptions> {
  /** Default `outbox.event.{aggregate_type}`. */
  readonly topic?: string | undefined;
}

export function topicOf({ topic = DEFAULT_TOPIC }: KafkaOptions, aggregate: string): string {
  return topic.replaceAll('{aggregate_type}', () => aggregate);
}

/** Matches the topics that the template can give. */
export function topicPattern({ topic = DEFAULT_TOPIC }: KafkaOptions): RegExp {
  return new RegExp(`^(?!__)${topic.replaceAll('.', '\\.').replaceAll('{aggregate_type}', '.+')}$`);
}

export function checkKafkaOptions({ brokers, topic = DEFAULT_TOPIC }: KafkaOptions): void {
  if (!Array.isArray(brokers) || brokers.length === 0 || !brokers.every((broker) => /^[^/]+:\d+$/.test(broker))) {
    throw new TailraceError('config', '"brokers" must be a list of host:port, as in [\'localhost:9092\'].');
  }
  if (!TOPIC_TEMPLATE.test(topic)) {
    throw new TailraceError(
      'config',
      `The topic "${topic}" may hold letters, digits, dots, _, - and {aggregate_type}.`,
    );
  }
}

export interface GroupLag {
  readonly group: string;
  readonly topic: string;
  /** How many events it has yet to acknowledge. */
  readonly lag: number;
}
