import type { ConnectorKind, Properties } from '../servers/debezium.ts';

export const JSON_CONVERTER = 'org.apache.kafka.connect.json.JsonConverter';
const STRING_CONVERTER = 'org.apache.kafka.connect.storage.StringConverter';

const json = (side: string, settings: Properties) => ({
  [`${side}.converter`]: JSON_CONVERTER,
  ...prefixed(`${side}.converter`, settings),
});
const prefixed = (prefix: string, settings: Properties) =>
  Object.fromEntries(Object.entries(settings).map(([name, value]) => [`${prefix}.${name}`, value]));
const transforms = (chain: Record<string, Properties>) =>
  Object.assign(
    { transforms: Object.keys(chain).join() },
    ...Object.entries(chain).map(([name, settings]) => prefixed(`transforms.${name}`, settings)),
  );
const tables = (...names: string[]) => ({
  'table.include.list': [...names, 'zz'].map((name) => `\\w+\\.${name}`).join(),
});
const without = (...types: string[]) => ({
  'column.exclude.list': types.map((type) => `public.edges.c_${type}`).join(),
});
const topicMatches = (name: string, pattern: string) => ({
  predicates: name,
  ...prefixed(`predicates.${name}`, {
    type: 'org.apache.kafka.connect.transforms.predicates.TopicNameMatches',
    pattern,
  }),
});

const NO_SCHEMAS = { ...json('key', { 'schemas.enable': false }), ...json('value', { 'schemas.enable': false }) };
/** Otherwise Debezium writes a column's default in place of NULL. */
const KEEP_NULLS = json('value', { 'replace.null.with.default': false });
const NO_MESSAGES = { 'message.prefix.exclude.list': '.*' };
const UNKNOWN = '(jsonpath|int4multirange|tsquery|pg_.*|tid|xid8|regclass|pair|name)';
/** What Debezium leaves out, or writes as null or as empty. */
const LOST = [
  `${UNKNOWN}_array`,
  '(money|interval|xml|point|line|lseg|box|path|polygon|circle|varbit|bit_.*|price|ints)_array',
  'int2vector',
];
const NAN_ARRAYS = 'numeric(_12_2_)?_array';
const FLATTEN = 'io.debezium.transforms.ExtractNewRecordState';
const OUTBOX = 'io.debezium.transforms.outbox.EventRouter';
const onlyOutbox = { predicate: 'outbox', 'route.topic.replacement': 'PREFIX.event.${routedByValue}' };

export const CONNECTORS: Record<string, [ConnectorKind, Properties]> = {
  'PostgreSQL with the defaults': [
    'postgres',
    { 'table.exclude.list': 'public.defaults', ...without(...LOST, UNKNOWN) },
  ],
  'transactions, truncates, heartbeats and schema defaults': [
    'postgres',
    {
      ...tables('orders', 'keyless', 'defaults'),
      ...KEEP_NULLS,
      ...NO_MESSAGES,
      'provide.transaction.metadata': true,
      'skipped.operations': 'none',
      'heartbeat.interval.ms': 100,
    },
  ],
  'string modes': [
    'postgres',
    {
      ...tables('edges', 'defaults'),
      ...KEEP_NULLS,
      ...without(...LOST, NAN_ARRAYS),
      'decimal.handling.mode': 'string',
      'time.precision.mode': 'isostring',
      'binary.handling.mode': 'hex',
      'interval.handling.mode': 'string',
      'hstore.handling.mode': 'map',
      'include.unknown.datatypes': true,
    },
  ],
  "doubles and Connect's times": [
    'postgres',
    {
      ...tables('edges', 'defaults'),
      ...KEEP_NULLS,
      ...without(...LOST, UNKNOWN, NAN_ARRAYS),
      'decimal.handling.mode': 'double',
      'time.precision.mode': 'connect',
      'binary.handling.mode': 'base64-url-safe',
    },
  ],
  'nanoseconds, with no schemas': [
    'postgres',
    {
      ...tables('edges', 'orders'),
      ...NO_SCHEMAS,
      ...without(...LOST, UNKNOWN),
      'time.precision.mode': 'nanoseconds',
      'binary.handling.mode': 'base64',
      'extended.headers.enabled': false,
      'tombstones.on.delete': false,
      'value.converter.decimal.format': 'NUMERIC',
    },
  ],
  'microseconds, masks, key columns and Avro names': [
    'postgres',
    {
      ...tables('edges', 'orders', 'odd-name', 'whole', 'keyless'),
      'time.precision.mode': 'microseconds',
      // Debezium's snapshot would write 0 for the key columns that are left out.
      'snapshot.mode': 'no_data',
      'column.include.list': '.*\\.c_(time|date|text|bytea|varchar)\\w*,public\\.(?!edges|orders.id).*',
      'column.mask.with.3.chars': 'public.orders.email',
      'column.truncate.to.2.chars': '.*\\.c_bytea,.*\\.big',
      'column.mask.hash.SHA-256.with.salt.pepper': '.*\\.c_text',
      'column.mask.hash.v2.MD5.with.salt.pepper': '.*\\.status',
      'message.key.columns': 'public.keyless:label,n',
      'skip.messages.without.change': true,
      'schema.name.adjustment.mode': 'avro',
      'field.name.adjustment.mode': 'avro',
      'topic.delimiter': '-',
    },
  ],
  'flattened rows': [
    'postgres',
    {
      ...tables('orders', 'keyless'),
      'skipped.operations': 'none',
      'key.converter': STRING_CONVERTER,
      'snapshot.mode': 'no_data',
      ...transforms({ flat: { type: FLATTEN, 'add.headers': 'op,db,transaction.id' } }),
    },
  ],
  'flattened rows with rewritten deletes, merged into one topic': [
    'postgres',
    {
      ...tables('orders', 'odd-name'),
      'snapshot.mode': 'no_data',
      ...topicMatches('last', '.*zz'),
      ...NO_MESSAGES,
      ...transforms({
        merge: {
          type: 'io.debezium.transforms.ByLogicalTableRouter',
          'topic.regex': '(.*)\\.o.*',
          'topic.replacement': '$1.all',
          'key.field.regex': '.*\\.(.*)',
          'key.field.replacement': '$1',
        },
        flat: {
          type: FLATTEN,
          'delete.tombstone.handling.mode': 'rewrite-with-tombstone',
          'add.fields': 'op,table,source.ts_ms,lsn:at,total_order',
          'add.headers': 'op',
        },
        route: {
          type: 'org.apache.kafka.connect.transforms.RegexRouter',
          regex: '(?<all>.*)',
          replacement: '${all}.v2',
          predicate: 'last',
          negate: true,
        },
      }),
    },
  ],
  'the outbox router': [
    'postgres',
    {
      ...tables('outbox'),
      ...topicMatches('outbox', '.*outbox'),
      ...transforms({
        outbox: {
          type: OUTBOX,
          ...onlyOutbox,
          'route.by.field': 'type',
          'table.fields.additional.placement': 'aggregatetype:envelope:kind,at:header',
        },
      }),
    },
  ],
  'the outbox router, with bare strings': [
    'postgres',
    {
      ...tables('outbox'),
      ...topicMatches('outbox', '.*outbox'),
      ...NO_MESSAGES,
      'key.converter': STRING_CONVERTER,
      'value.converter': STRING_CONVERTER,
      'snapshot.mode': 'no_data',
      ...transforms({
        key: {
          type: 'org.apache.kafka.connect.transforms.ExtractField$Key',
          field: 'id',
          predicate: 'outbox',
          negate: true,
        },
        value: {
          type: 'org.apache.kafka.connect.transforms.ExtractField$Value',
          field: 'op',
          predicate: 'outbox',
          negate: true,
        },
        outbox: {
          type: OUTBOX,
          ...onlyOutbox,
          'table.field.event.timestamp': 'at',
          'table.fields.additional.placement': 'type:header,part:partition',
        },
      }),
    },
  ],
  'the outbox router, expanding rows and logical messages': [
    'postgres',
    {
      ...tables('outbox'),
      ...topicMatches('outbox', '.*(outbox|message)'),
      'message.prefix.include.list': 'outbox',
      'tombstones.on.delete': false,
      ...transforms({
        decode: { type: 'io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent' },
        outbox: {
          type: OUTBOX,
          ...onlyOutbox,
          'table.expand.json.payload': true,
          'route.tombstone.on.empty.payload': true,
        },
      }),
    },
  ],
  'MySQL with the defaults, and transactions': [
    'mysql',
    { 'provide.transaction.metadata': true, 'skipped.operations': 'none' },
  ],
  'MySQL in other modes': [
    'mysql',
    {
      ...tables('edges', 'defaults'),
      'time.precision.mode': 'isostring',
      'decimal.handling.mode': 'string',
      'binary.handling.mode': 'hex',
      'enable.time.adjuster': false,
      converters: 'flags',
      'flags.type': 'io.debezium.connector.binlog.converters.TinyIntOneToBooleanConverter',
    },
  ],
  MariaDB: ['mariadb', { 'time.precision.mode': 'connect', 'bigint.unsigned.handling.mode': 'precise' }],
};
