import { hasCode, TailraceError } from '../../change/error.ts';
import { Connection, type Api } from './connection.ts';
import { check, means, patiently } from './error.ts';
import { findCoordinatorV4, metadataV12 } from './library.ts';
import type { ConnectionOptions } from './options.ts';

export interface Topic {
  readonly name: string;
  /** A topic that is deleted and made again has a new one. */
  readonly id: string;
  /** By partition, the address of its leader, if it has one now. */
  readonly leaders: readonly (string | undefined)[];
  readonly replicas: number;
}

const COORDINATOR_TYPES = { group: 0, 'transactional id': 1 };

const addressOf = ({ host, port }: { host: string; port: number }): string => `${host}:${port}`;

/**
 * A connection to each broker, opened when first needed and again after a fault. A broker answers one connection's
 * requests in turn, so whoever makes it wait (a reader, a group member) has a `Cluster` of their own.
 */
export class Cluster {
  readonly #options: ConnectionOptions;
  readonly #requestTimeoutMs: number;
  readonly #connections = new Map<string, Connection>();
  /** Whom to ask about the cluster; the one that last answered comes first. */
  #contacts: readonly string[];
  #controller: string | undefined;
  #isClosed = false;

  constructor(options: ConnectionOptions, requestTimeoutMs: number = 40_000) {
    this.#requestTimeoutMs = requestTimeoutMs;
    this.#options = options;
    this.#contacts = options.brokers;
  }

  broker(address: string): Connection {
    if (this.#isClosed) throw new TailraceError('unavailable', 'The connection to Kafka was closed.');
    let connection = this.#connections.get(address);
    if (!connection || connection.isClosed) {
      this.#connections.set(address, (connection = new Connection(address, this.#options, this.#requestTimeoutMs)));
    }
    return connection;
  }

  /** Puts a question that any broker can answer, and that may be put twice. */
  async ask<Request extends unknown[], Response>(api: Api<Request, Response>, ...request: Request): Promise<Response> {
    let outage: unknown;
    for (const address of this.#contacts) {
      try {
        const response = await this.broker(address).request(api, ...request);
        if (address !== this.#contacts[0]) this.#contacts = [...new Set([address, ...this.#contacts])];
        return response;
      } catch (error) {
        if (!hasCode(error, 'unavailable')) throw error;
        outage ??= error;
      }
    }
    if (!this.#options.sasl) await this.broker(this.#contacts[0]!).refuseIfLoginIsWanted();
    throw outage;
  }

  /** Those of these topics that exist; without names, all that this user may see. It creates none. */
  async topics(names?: readonly string[]): Promise<Map<string, Topic>> {
    const answer = await this.ask(metadataV12.api, names ? [...names] : null, false, false);
    const addresses = new Map(answer.brokers.map((broker) => [broker.nodeId, addressOf(broker)]));
    this.#contacts = [...new Set([this.#contacts[0]!, ...this.#options.brokers, ...addresses.values()])];
    this.#controller = addresses.get(answer.controllerId);
    const topics = new Map<string, Topic>();
    for (const { errorCode, name, topicId: id, partitions } of answer.topics) {
      if (!name || means(errorCode, 'UNKNOWN_TOPIC_OR_PARTITION')) continue;
      check(errorCode, `describe topic ${name}`);
      const inOrder = partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex);
      const leaders = inOrder.map(({ leaderId }) => addresses.get(leaderId));
      topics.set(name, { name, id, leaders, replicas: partitions[0]?.replicaNodes.length ?? 0 });
    }
    return topics;
  }

  /** The broker that creates topics, as `topics` last heard. */
  controller(): Connection {
    return this.broker(this.#controller ?? this.#contacts[0]!);
  }

  /** The address of the broker that keeps a group's or a transactional id's state. */
  coordinator(type: keyof typeof COORDINATOR_TYPES, key: string): Promise<string> {
    return patiently(async () => {
      const [answer] = (await this.ask(findCoordinatorV4.api, COORDINATOR_TYPES[type], [key])).coordinators;
      check(answer!.errorCode, `find the coordinator of ${type} ${key}`);
      return addressOf(answer!);
    });
  }

  /** Fails all that is under way. */
  close(): void {
    this.#isClosed = true;
    for (const connection of this.#connections.values()) connection.close();
  }
}
