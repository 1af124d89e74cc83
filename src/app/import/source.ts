import type { Dialect } from '../../change/table.ts';
import type { Offset } from './offsets.ts';
import type { Properties } from './properties.ts';

const CONNECTORS = new Map<string, Dialect>([
  ['PostgresConnector', 'postgresql'],
  ['MySqlConnector', 'mysql'],
  ['MariaDbConnector', 'mariadb'],
]);
const COPIES = {
  initial: 'initial',
  initial_only: 'initial',
  when_needed: 'when_needed',
  always: 'when_needed',
  no_data: 'never',
  never: 'never',
  schema_only: 'never',
  recovery: 'never',
  schema_only_recovery: 'never',
};
const MARIADB_TLS = {
  disable: 'disabled',
  trust: 'required',
  'verify-ca': 'verify_ca',
  'verify-full': 'verify_identity',
};

export function dialectOf(connector: Properties): Dialect | undefined {
  const dialect = CONNECTORS.get(connector.raw('connector.class')?.split('.').at(-1) ?? '');
  return dialect ?? connector.refuse('connector.class', "must name Debezium's PostgreSQL, MySQL or MariaDB connector");
}

export function copyPolicy(connector: Properties, takesOver: boolean): string {
  const mode = connector.choice('snapshot.mode', keysOf(COPIES)) ?? 'initial';
  const { notes } = connector.report;
  if (mode === 'always') {
    notes.push(
      'In place of a copy at every start, one is made after a gap in the log. For more, run "tailrace backfill kafka".',
    );
  } else if (mode === 'initial_only' && takesOver) {
    connector.refuse('snapshot.mode', 'is initial_only, which leaves no stream to take over: pass --fresh');
  } else if (mode === 'initial_only') {
    notes.push(
      'To copy and not stream, run "tailrace run --once", then "tailrace teardown". Changes made during the copy are sent too.',
    );
  }
  return COPIES[mode];
}

/** The source's selection, and the sink's if it takes both to say what the lists do. */
export function selection(connector: Properties, dialect: Dialect): { source: object; sink: object } {
  const schemas = connector.under(dialect === 'postgresql' ? 'schema' : 'database');
  const patterns = (from: Properties, list: string, rest = ''): string[] | undefined =>
    from.regexes(`${list}.list`)?.map((pattern) => (rest ? `/(?:${pattern})${rest}/` : `/${pattern}/`));
  const [inSchemas, tables] = [patterns(schemas, 'include', '\\..*'), patterns(connector, 'table.include')];
  const excluded = [...(patterns(schemas, 'exclude', '\\..*') ?? []), ...(patterns(connector, 'table.exclude') ?? [])];
  return {
    source: {
      tables: tables ?? inSchemas,
      exclude_tables: excluded.length > 0 ? excluded : undefined,
      exclude_columns: excludedColumns(connector)?.map((pattern) => `/${pattern}/`),
    },
    sink: { tables: tables && inSchemas },
  };
}

export function excludedColumns(connector: Properties): string[] | undefined {
  const included = connector.regexes('column.include.list');
  return included ? [`(?!(?:${included.join('|')})$).*`] : connector.regexes('column.exclude.list');
}

export function postgresSource(connector: Properties, takesOver: boolean, offset: Offset | undefined): object {
  const mode = connector.choice('database.sslmode', [
    'disable',
    'allow',
    'prefer',
    'require',
    'verify-ca',
    'verify-full',
  ]);
  const parameters = {
    // Debezium uses TLS by default where the server has it, and a URL with no mode does not.
    sslmode: mode === undefined || mode === 'allow' ? 'prefer' : mode,
    sslrootcert: connector.text('database.sslrootcert'),
    sslcert: connector.text('database.sslcert'),
    sslkey: connector.text('database.sslkey'),
  };
  const url = urlOf(connector, 'postgres', '5432', connector.required('database.dbname'), parameters);
  const slot = connector.text('slot.name') ?? 'debezium';
  const publication = connector.text('publication.name') ?? 'dbz_publication';
  const isManaged = connector.choice('publication.autocreate.mode', [
    'all_tables',
    'filtered',
    'no_tables',
    'disabled',
  ]);
  const [plugin, dropsSlot] = [connector.raw('plugin.name'), connector.flag('slot.drop.on.stop')];
  if (!takesOver) return { url, publication: isManaged === 'disabled' ? publication : undefined, messages: true };
  if (plugin?.toLowerCase() !== 'pgoutput')
    connector.refuse('plugin.name', 'must be pgoutput for its slot to be taken over; or pass --fresh');
  if (dropsSlot)
    connector.refuse(
      'slot.drop.on.stop',
      'would drop the slot before it is taken over; unset it in Connect, or pass --fresh',
    );
  return { url, slot, publication, take_over: true, start_after: offset?.lsn_commit, messages: true };
}

export function binlogSource(
  connector: Properties,
  dialect: Dialect,
  takesOver: boolean,
  offset: Offset | undefined,
): object {
  const mode =
    dialect === 'mysql'
      ? connector.choice('database.ssl.mode', ['disabled', 'preferred', 'required', 'verify_ca', 'verify_identity'])
      : MARIADB_TLS[connector.choice('database.ssl.mode', keysOf(MARIADB_TLS)) ?? 'disable'];
  const pem = (store: string, variable: string, holds: string): string | undefined =>
    connector.raw(`database.ssl.${store}`) &&
    connector.report.variable(variable, `the path of ${holds} from database.ssl.${store}, as PEM`);
  const parameters = {
    'ssl-mode': mode,
    'ssl-ca': pem('truststore', 'DATABASE_CA_FILE', 'the certificates'),
    'ssl-cert': pem('keystore', 'DATABASE_CERT_FILE', 'the certificate'),
    'ssl-key': pem('keystore', 'DATABASE_KEY_FILE', 'the key'),
    allowPublicKeyRetrieval: connector.flag('database.allowPublicKeyRetrieval') ? 'true' : undefined,
  };
  const url = urlOf(connector, 'mysql', '3306', '', parameters);
  if (!takesOver) return { url };
  if (!offset) {
    connector.report.refusals.push(
      'only Connect knows where a binlog connector stopped: pass --offsets with the reply to GET /connectors/NAME/offsets, or pass --fresh',
    );
  } else if (!offset.gtids) {
    connector.report.refusals.push(
      "the connector's offset has no GTID set: turn GTIDs on and let it stream a while, or pass --fresh",
    );
  }
  return { url, take_over: true, start_after: offset?.gtids };
}

function urlOf(
  connector: Properties,
  scheme: string,
  port: string,
  database: string,
  parameters: Record<string, string | undefined>,
): string {
  const encode = (part: string): string => (/^\$\{\w+\}$/.test(part) ? part : encodeURIComponent(part));
  const password = connector.raw('database.password')
    ? `:${connector.report.variable('DATABASE_PASSWORD', 'database.password, percent-encoded as in a URL')}`
    : '';
  const host = connector.required('database.hostname').replace(/^[\da-f]*:[\da-f:.]*$/i, '[$&]');
  const query = Object.entries(parameters).flatMap(([name, value]) => (value ? `${name}=${encode(value)}` : []));
  const login = `${encode(connector.required('database.user'))}${password}`;
  const address = `${host}:${connector.text('database.port') ?? port}`;
  return `${scheme}://${login}@${address}/${encode(database)}${query.length > 0 ? '?' : ''}${query.join('&')}`;
}

function keysOf<Table extends object>(table: Table): (keyof Table & string)[] {
  return Object.keys(table) as (keyof Table & string)[];
}
