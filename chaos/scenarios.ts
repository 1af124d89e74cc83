import { oneBroker, threeBrokers, type Brokers } from './sinks/brokers.ts';
import { cache } from './sinks/cache.ts';
import { custom } from './sinks/custom.ts';
import { downstream } from './sinks/downstream.ts';
import { relays } from './sinks/relays.ts';
import { replica } from './sinks/replica.ts';
import { search } from './sinks/search.ts';
import { topics } from './sinks/topics.ts';
import { warehouse } from './sinks/warehouse.ts';
import { mysqlSource } from './sources/mysql.ts';
import { postgresSource } from './sources/postgres.ts';
import type { Source, Stage, Target } from './stage.ts';

/** `ready` resolves once the source has its tables. Servers start meanwhile. */
type Targets = (stage: Stage, ready: Promise<unknown>) => Promise<Target | Target[]>;

export const SOURCES: Record<string, (stage: Stage) => Promise<Source>> = {
  postgres: postgresSource,
  mysql: (stage) => mysqlSource(stage, 'MySQL'),
  mariadb: (stage) => mysqlSource(stage, 'MariaDB'),
};

const onKafka =
  (start: () => Promise<Brokers>, use: (stage: Stage, kafka: Brokers) => Target[] | Promise<Target[]>): Targets =>
  async (stage, ready) => {
    const [kafka] = await Promise.all([start(), ready]);
    return [{ faults: kafka.faults, check: async () => [] }, ...(await use(stage, kafka))];
  };

const bothDeliveries = (stage: Stage, kafka: Brokers): Target[] => [
  topics(stage, kafka, 'events', 'at-least-once', true),
  topics(stage, kafka, 'exact', 'exactly-once', true),
];

export const TARGETS: Record<string, Targets> = {
  replica,
  cache,
  warehouse,
  search,
  custom: (stage, ready) => ready.then(() => custom(stage)),
  kafka: onKafka(oneBroker, bothDeliveries),
  cluster: onKafka(threeBrokers, bothDeliveries),
  downstream: onKafka(oneBroker, downstream),
  outbox: onKafka(oneBroker, async (stage, kafka) => [await relays(stage, kafka)]),
};

/** A source, and what reads it. */
export const SCENARIOS = [
  'postgres:replica,cache,warehouse,custom',
  'postgres:kafka',
  'postgres:cluster',
  'postgres:downstream',
  'postgres:search',
  'postgres:outbox',
  'mysql:replica,cache,kafka',
  'mysql:outbox',
  'mariadb:replica,warehouse,custom',
];
