import type { FlowContext } from '../../change/context.ts';
import { hasCode, TailraceError } from '../../change/error.ts';
import { qualifiedName } from '../../change/table.ts';
import { errorNumber } from '../../clients/mysql.ts';
import { Dump } from './binlog/dump.ts';
import type { Options } from './options.ts';
import { Layouts } from './schema/layouts.ts';
import { Scope } from './schema/scope.ts';
import { survey, type Survey } from './schema/survey.ts';
import type { Facts, Server } from './server.ts';

export interface Findings {
  /** Each has its fix as its remedy. */
  readonly faults: readonly TailraceError[];
  /** What does not stop a run. */
  readonly warnings: readonly TailraceError[];
}

/** A server setting that is wrong. `fix` is SQL, or a comment where no statement can do it. */
export interface WrongSetting {
  readonly message: string;
  readonly fix: string;
}

export const ADVISED_RETENTION_SECONDS = 3 * 86_400;
const PRIVILEGE_DENIED = [1045, 1227];
const GTID_MODES = ['OFF', 'OFF_PERMISSIVE', 'ON_PERMISSIVE', 'ON'];

export function replicationGrant({ dialect }: Facts, account: string): string {
  return `GRANT REPLICATION SLAVE, ${dialect === 'mariadb' ? 'BINLOG MONITOR' : 'REPLICATION CLIENT'} ON *.* TO ${account};`;
}

export function remedyOf({ fix }: WrongSetting): string {
  return fix.startsWith('-- ') ? fix.slice(3) : `Run: ${fix}`;
}

/** Checks the server, the user and the tables, and changes nothing. */
export async function inspect(server: Server, options: Options, context: FlowContext): Promise<Findings> {
  const facts = await server.facts();
  const scope = new Scope(options, context.selection, facts);
  const found = await survey(server, (table) => scope.includes(table), !options.insertsOnly);
  const { wrong, doubtful } = await checkSettings(server);
  const asFault = (setting: WrongSetting): TailraceError =>
    new TailraceError('setup', setting.message, { remedy: remedyOf(setting) });

  const faults = wrong.map(asFault);
  if (faults.length === 0) faults.push(...(await accessFaults(server, found)));
  if (!options.lenient) faults.push(...found.faults);
  try {
    if (found.faults.length === 0) context.selection.check(found.tables.map(({ entry }) => entry));
    new Layouts(scope, context, facts.dialect).start(found, [], false);
  } catch (error) {
    if (!hasCode(error, 'config')) throw error;
    faults.push(error);
  }
  return { faults, warnings: [...doubtful.map(asFault), ...(options.lenient ? found.faults : [])] };
}

export async function checkSettings(server: Server): Promise<{ wrong: WrongSetting[]; doubtful: WrongSetting[] }> {
  const { dialect, version } = await server.facts();
  const isMysql = dialect === 'mysql';
  if (version < (isMysql ? 80001 : 100600)) {
    return {
      wrong: [{ message: 'The server is too old.', fix: '-- Upgrade to MySQL 8.0 or MariaDB 10.6.' }],
      doubtful: [],
    };
  }
  const rows = await server.select<{ Variable_name: string; Value: string }>(
    "SHOW GLOBAL VARIABLES WHERE Variable_name REGEXP '^(binlog_|gtid_mode|log_bin$|log_(slave|replica)_updates|read_only)'",
  );
  const settings = Object.fromEntries(rows.map((row) => [row.Variable_name, row.Value]));
  const set = (name: string, value: string | number): string =>
    isMysql
      ? `SET PERSIST ${name} = ${value};`
      : `SET GLOBAL ${name} = ${value}; -- and put ${name}=${value} in my.cnf`;
  const wrong: WrongSetting[] = [];
  const demand = (name: string, value: string, why: string, fix: string = set(name, value)): void => {
    const actual = settings[name] ?? value;
    if (actual !== value) wrong.push({ message: `${name} is ${actual}, so ${why}.`, fix });
  };
  const restart = (setting: string): string => `-- Put ${setting} in my.cnf, and restart the server.`;

  demand('log_bin', 'ON', 'there is no binlog', restart('log_bin'));
  demand('binlog_format', 'ROW', 'changes may be logged as SQL text');
  demand('binlog_row_image', 'FULL', 'the binlog leaves columns out');
  demand('binlog_row_metadata', 'FULL', 'the binlog does not name its columns');
  // The mode moves one step at a time.
  const steps = GTID_MODES.slice(GTID_MODES.indexOf(settings.gtid_mode ?? 'ON') + 1).map((mode) =>
    set('gtid_mode', mode),
  );
  demand(
    'gtid_mode',
    'ON',
    'transactions have no id to resume by',
    [set('enforce_gtid_consistency', 'ON'), ...steps].join(' '),
  );
  if (settings.read_only === 'ON') {
    const name = 'log_replica_updates' in settings ? 'log_replica_updates' : 'log_slave_updates';
    demand(name, 'ON', 'this replica does not log what it applies', restart(name));
  }

  const retention = Number(settings.binlog_expire_logs_seconds);
  const message = `Binlogs are kept for only ${retention} seconds. A sink that is down for longer meets a gap.`;
  const isShort = retention > 0 && retention < ADVISED_RETENTION_SECONDS;
  return { wrong, doubtful: isShort ? [{ message, fix: set('binlog_expire_logs_seconds', 7 * 86_400) }] : [] };
}

/** Roles hide privileges from the catalog, so each is tried. */
async function accessFaults(server: Server, { tables }: Survey): Promise<TailraceError[]> {
  const facts = await server.facts();
  try {
    const isRenamed = facts.dialect === 'mysql' && facts.version >= 80200;
    const [status] = await server.select<Record<string, string>>(`SHOW ${isRenamed ? 'BINARY LOG' : 'MASTER'} STATUS`);
    const dump = await Dump.open(server, await server.head(), () => true);
    (await dump.accepted().finally(() => dump.close()))?.spool.discard();

    const { Binlog_Do_DB: only = '', Binlog_Ignore_DB: ignored = '' } = status ?? {};
    const unlogged = tables
      .flatMap(({ entry, ancestors }) => [entry, ...ancestors])
      .find(({ schema }) => (only ? !only.split(',').includes(schema) : ignored.split(',').includes(schema)));
    if (!unlogged) return [];
    const option = only ? 'binlog_do_db' : 'binlog_ignore_db';
    const remedy = `Remove ${option} from my.cnf, and restart the server.`;
    return [new TailraceError('setup', `${option} keeps ${qualifiedName(unlogged)} out of the binlog.`, { remedy })];
  } catch (cause) {
    if (!PRIVILEGE_DENIED.includes(errorNumber(cause) ?? 0)) throw cause;
    const remedy = `Run: ${replicationGrant(facts, await server.account())}`;
    return [new TailraceError('setup', 'The user may not read the binlog.', { remedy, cause })];
  }
}
