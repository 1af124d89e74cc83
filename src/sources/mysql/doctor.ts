import type { FlowContext } from '../../change/context.ts';
import {
  fault,
  faultOf,
  orElse,
  warning,
  type Candidate,
  type Examination,
  type Finding,
} from '../../change/finding.ts';
import { qualifiedName } from '../../change/table.ts';
import type { Options } from './options.ts';
import { ADVISED_RETENTION_SECONDS, checkSettings, inspect, remedyOf } from './preflight.ts';
import { listTables as tableNames } from './schema/catalog.ts';
import { tableOf } from './schema/definition.ts';
import { Scope } from './schema/scope.ts';
import { survey } from './schema/survey.ts';
import { Server } from './server.ts';

export { createGauge } from './status.ts';

const MANAGED = 'On RDS, Aurora, Cloud SQL and Azure set the parameter of that name.';

export async function* examineServer({ url }: Options): Examination {
  const server = new Server(url);
  try {
    const { wrong, doubtful } = await checkSettings(server);
    yield* orElse(
      wrong.map((setting) => fault(setting.message, `${remedyOf(setting)}\n${MANAGED}`)),
      'The binlog has whole rows, column names and GTIDs.',
    );
    const short = doubtful.map((setting) => warning(setting.message, `${remedyOf(setting)}\n${MANAGED}`));
    yield* orElse([...short, ...(await rdsRetention(server))], 'Binlogs are kept for three days or more.');
    if ((await server.value('SELECT @@global.sync_binlog')) !== '1') {
      const message = 'sync_binlog is not 1, so a power cut can take commits out of the binlog, and no sink gets them.';
      yield warning(message, `Run "SET GLOBAL sync_binlog = 1;" and put it in my.cnf.\n${MANAGED}`);
    }
  } finally {
    server.close();
  }
}

export async function* examineFlow(options: Options, context: FlowContext): Examination {
  const server = new Server(options.url);
  const { faults } = await inspect(server, options, context).finally(() => server.close());
  yield* orElse(faults.map(faultOf), 'The user may read the binlog, and each selected table can be captured.');
}

export async function listTables(options: Options, { selection }: FlowContext): Promise<Candidate[]> {
  const server = new Server(options.url);
  try {
    const facts = await server.facts();
    const scope = new Scope(options, selection, facts);
    const { tables, faults } = await survey(server, (table) => scope.includes(table), false);
    const ready = tables.map(({ entry }) => ({
      table: tableOf(entry, facts.dialect, new Map(entry.columns.map(({ name }) => [name, name]))),
      faults: [],
    }));
    // The survey has one fault for each of the others, in their order.
    const names = new Set(ready.map(({ table }) => qualifiedName(table)));
    const others = (await server.use(tableNames)).filter(
      (table) => scope.includes(table) && !names.has(qualifiedName(table)),
    );
    return [
      ...ready,
      ...others.slice(0, faults.length).map(({ schema, name }, place): Candidate => ({
        table: { dialect: facts.dialect, database: schema, schema, name, columns: [], key: [], oldRow: 'whole' },
        faults: [faults[place]!],
      })),
    ];
  } finally {
    server.close();
  }
}

/** RDS and Aurora purge binlogs by a setting of their own, and by default at once. */
async function rdsRetention(server: Server): Promise<Finding[]> {
  const hours = "SELECT coalesce(value, 0) FROM mysql.rds_configuration WHERE name = 'binlog retention hours'";
  const kept = await server.value(hours).catch(() => undefined);
  if (kept === undefined || Number(kept) * 3600 >= ADVISED_RETENTION_SECONDS) return [];
  const remedy = "Run: CALL mysql.rds_set_configuration('binlog retention hours', 168);";
  return [warning(`RDS keeps binlogs for ${kept} hours. A sink that is down for longer meets a gap.`, remedy)];
}
