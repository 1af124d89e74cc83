import type { Dialect } from '../../change/table.ts';
import type { ConverterName } from '../../formats/connect/converter.ts';
import type { Properties } from './properties.ts';
import { excludedColumns } from './source.ts';
import { transforms } from './transforms.ts';

const NAME_MODES = ['none', 'avro'] as const;
const TIME_MODES = ['adaptive', 'adaptive_time_microseconds', 'connect', 'isostring', 'microseconds', 'nanoseconds'];
const MASK = /^column\.(?:(truncate\.to|mask\.with)\.(\d+)\.chars|mask\.hash\.(v2\.)?([^.]+)\.with\.salt\..+)$/;

interface Converter {
  readonly name: ConverterName | undefined;
  readonly numeric?: boolean;
  readonly keepsNull?: boolean;
}

/** The Kafka sink's `debezium` block. What is undefined there is Debezium's default too. */
export function encodingOptions(connector: Properties, worker: Properties, dialect: Dialect, prefix: string): object {
  const sides = { key: converter('key', connector, worker), value: converter('value', connector, worker) };
  const headers = connector.raw('header.converter') ? connector : worker;
  if (!/^$|\.SimpleHeaderConverter$/.test(headers.raw('header.converter') ?? '')) {
    headers.refuse('header.converter', 'is supported only as SimpleHeaderConverter');
  }
  connector.choice('money.fraction.digits', ['2']);
  for (const name of ['include.query', 'include.schema.comments']) connector.choice(name, ['false']);
  const failures = connector.choice('event.converting.failure.handling.mode', ['warn', 'skip', 'fail']);
  const heartbeat = connector.integer('heartbeat.interval.ms') || undefined;
  const delimiter = connector.text('topic.delimiter');
  const heartbeatPrefix = connector.text('topic.heartbeat.prefix') ?? connector.text('heartbeat.topics.prefix');

  return {
    topic_delimiter: delimiter,
    key_converter: sides.key.name,
    value_converter: sides.value.name,
    context_headers: connector.flag('extended.headers.enabled'),
    null_snapshot_flag: sides.value.keepsNull || undefined,
    schema_names: connector.choice('schema.name.adjustment.mode', NAME_MODES),
    field_names: connector.choice('field.name.adjustment.mode', NAME_MODES),
    decimals: connector.choice('decimal.handling.mode', ['precise', 'string', 'double']),
    numeric_decimals: unlessEmpty(Object.entries(sides).flatMap(([side, { numeric }]) => (numeric ? [side] : []))),
    times: connector.choice('time.precision.mode', TIME_MODES),
    binary: connector.choice('binary.handling.mode', ['bytes', 'base64', 'base64-url-safe', 'hex']),
    intervals: connector.choice('interval.handling.mode', ['numeric', 'string']),
    hstore: connector.choice('hstore.handling.mode', ['json', 'map']),
    unsigned_bigint: connector.choice('bigint.unsigned.handling.mode', ['long', 'precise']),
    unknown_types: connector.flag('include.unknown.datatypes') ? 'binary' : undefined,
    boolean_tinyints: booleanTinyints(connector),
    widen_short_years: dialect === 'postgresql' ? undefined : (connector.flag('enable.time.adjuster') ?? true),
    unconvertible: failures === 'fail' ? undefined : 'warn',
    skip: connector
      .list('skipped.operations')
      ?.map((op) => op.toLowerCase())
      .filter((op) => op !== 'none'),
    skip_unchanged: connector.flag('skip.messages.without.change'),
    key_columns: keyColumns(connector),
    masks: unlessEmpty(masks(connector)),
    message_prefixes: messagePrefixes(connector),
    heartbeat_ms: heartbeat,
    heartbeat_topic:
      connector.text('topic.heartbeat.name') ?? (heartbeatPrefix && `${heartbeatPrefix}${delimiter ?? '.'}${prefix}`),
    transactions: connector.flag('provide.transaction.metadata'),
    transaction_topic: connector.text('topic.transaction'),
    transforms: unlessEmpty(transforms(connector)),
  };
}

function converter(side: 'key' | 'value', connector: Properties, worker: Properties): Converter {
  const property = `${side}.converter`;
  // Connect reads a converter's settings only from the file that names its class.
  const owner = connector.raw(property) ? connector : worker;
  const settings = owner.under(property);
  switch (owner.raw(property)?.split('.').at(-1)) {
    case undefined:
    case '':
      return {
        name: connector.refuse(
          property,
          "is not given, and a guess could move every key: pass the Connect worker's file with --worker",
        ),
      };
    case 'JsonConverter':
      return {
        name: settings.flag('schemas.enable') === false ? 'json' : 'json_with_schema',
        numeric: settings.choice('decimal.format', ['base64', 'numeric']) === 'numeric',
        keepsNull: settings.flag('replace.null.with.default') === false,
      };
    case 'StringConverter':
      settings.choice('converter.encoding', ['utf-8', 'utf8']);
      return { name: 'string' };
    case 'ByteArrayConverter':
      return { name: 'bytes' };
    default:
      return {
        name: owner.refuse(property, 'is supported only as JsonConverter, StringConverter or ByteArrayConverter'),
      };
  }
}

function keyColumns(connector: Properties): object[] | undefined {
  const name = 'message.key.columns';
  const rules = (connector.literal(name) ?? '').split(';').filter((rule) => rule.trim());
  return unlessEmpty(
    rules.map((rule) => {
      const [table = '', columns = ''] = rule.split(/:(?=[^:]*$)/);
      if (!columns) connector.refuse(name, 'must read table:column,column;table:column');
      return {
        table: connector.checked(name, table.trim()),
        columns: columns.split(',').map((column) => connector.checked(name, column.trim())),
      };
    }),
  );
}

/** In the order in which Debezium tries them. */
function masks(connector: Properties): object[] {
  const excluded = excludedColumns(connector);
  const [truncations, stars, hashes]: [object[], object[], object[]] = [[], [], []];
  for (const name of connector.rest()) {
    const [isMask, kind, length, isV2, algorithm] = MASK.exec(name) ?? [];
    const columns = isMask && connector.regexes(name);
    if (!columns) continue;
    if (kind === 'truncate.to') truncations.push({ columns, truncate: Number(length) });
    else if (kind) stars.push({ columns, stars: Number(length) });
    else {
      const salt = connector.report.variable(`MASK_SALT_${hashes.length + 1}`, `the salt for ${columns.join(', ')}`);
      hashes.push({
        columns,
        hash: algorithm!.toLowerCase().replace(/^sha-/, 'sha').replace('/', '-'),
        salt,
        version: isV2 ? 2 : 1,
      });
    }
  }
  // The source keeps key columns whatever the lists say, so those are left out of values here.
  return [...(excluded ? [{ columns: excluded, omit: true }] : []), ...truncations, ...stars, ...hashes];
}

function messagePrefixes(connector: Properties): string | undefined {
  const excluded = connector.regexes('message.prefix.exclude.list');
  return (
    connector.regexes('message.prefix.include.list')?.join('|') ?? (excluded && `(?!(?:${excluded.join('|')})$).*`)
  );
}

function booleanTinyints(connector: Properties): string[] | undefined {
  return connector.list('converters')?.flatMap((name) => {
    const settings = connector.under(name);
    if (!settings.raw('type')?.endsWith('.TinyIntOneToBooleanConverter')) {
      settings.refuse('type', 'is supported only as TinyIntOneToBooleanConverter');
    }
    settings.choice('length.checker', ['true']);
    return settings.regexes('selector') ?? ['.*'];
  });
}

function unlessEmpty<Item>(items: Item[]): Item[] | undefined {
  return items.length > 0 ? items : undefined;
}
