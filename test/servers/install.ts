// Installs the servers ahead of the tests, so that no test spends its time on a download.
import { explain } from '../../src/change/error.ts';
import { chromiumProgram } from './chromium.ts';
import { elasticsearchHome } from './elasticsearch.ts';
import { kafkaJava, kcatProgram } from './kafka.ts';
import { mariadbd } from './mariadb.ts';
import { mysqld } from './mysql.ts';
import { opensearch } from './opensearch.ts';
import { pgbouncer } from './pgbouncer.ts';
import { postgresPrograms } from './postgres.ts';
import { promtoolProgram } from './promtool.ts';
import { redisServer } from './redis.ts';

const mostlyConda = [
  postgresPrograms,
  () => postgresPrograms(14),
  () => postgresPrograms(18),
  mysqld,
  redisServer,
  opensearch,
];
const mostlyApt = [kcatProgram, mariadbd, pgbouncer, chromiumProgram, promtoolProgram];
const maven = [kafkaJava, elasticsearchHome];

// Each package manager locks its own store, so they run side by side but each does one thing at a time.
await Promise.all(
  [mostlyConda, mostlyApt, maven].map(async (installers: (() => Promise<unknown>)[]) => {
    for (const install of installers) {
      await install().catch((error) => console.error(`Some tests will fail. ${explain(error)}`));
    }
  }),
);
