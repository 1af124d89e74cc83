import type { Properties } from './properties.ts';

type Translation = (settings: Properties) => object;

const DELETE_MODES = ['tombstone', 'drop', 'delete-to-tombstone', 'rewrite', 'rewrite-with-tombstone'];

const outbox: Translation = (settings) => {
  // Debezium accepts the first and never reads it. The others matter only where Connect runs with OpenTelemetry.
  for (const name of settings.rest()) if (/^(table\.field\.event\.type$|tracing\.)/.test(name)) settings.raw(name);
  const stops = settings.choice('table.op.invalid.behavior', ['warn', 'error', 'fatal']) === 'fatal';
  const ignores = settings.choice('table.field.additional.missing', ['error', 'ignore']) === 'ignore';
  const nulls = settings.choice('table.json.payload.null.behavior', ['ignore', 'optional_bytes']);
  return {
    type: 'outbox',
    id: settings.text('table.field.event.id'),
    key: settings.text('table.field.event.key'),
    payload: settings.text('table.field.event.payload'),
    timestamp: settings.text('table.field.event.timestamp'),
    route_by: settings.text('route.by.field'),
    regex: settings.regex('route.topic.regex'),
    to: settings.replacement('route.topic.replacement'),
    place: settings.list('table.fields.additional.placement'),
    ignore_missing: ignores || undefined,
    expand_json: settings.flag('table.expand.json.payload'),
    keep_nulls: nulls === 'optional_bytes' || undefined,
    tombstone_if_empty: settings.flag('route.tombstone.on.empty.payload'),
    stop_on_update: stops || undefined,
  };
};

const flatten: Translation = (settings) => {
  settings.flag('replace.null.with.default');
  const older = olderDeleteMode(settings);
  return {
    type: 'flatten',
    deletes: settings.choice('delete.tombstone.handling.mode', DELETE_MODES) ?? older,
    add_fields: settings.list('add.fields'),
    add_headers: settings.list('add.headers'),
    field_prefix: settings.literal('add.fields.prefix'),
    header_prefix: settings.literal('add.headers.prefix'),
    route_by: settings.text('route.by.field'),
  };
};

/** The two properties that Debezium had until 3.1. */
function olderDeleteMode(settings: Properties): string | undefined {
  const mode = settings.choice('delete.handling.mode', ['drop', 'none', 'rewrite']);
  const drops = settings.flag('drop.tombstones');
  if (mode === undefined && drops === undefined) return undefined;
  settings.report.notes.push(
    'drop.tombstones and delete.handling.mode are read as Debezium did until 3.1. Later releases ignore them.',
  );
  if (drops === false) return mode === 'rewrite' ? 'rewrite-with-tombstone' : 'keep-tombstone';
  return mode === 'none' ? 'tombstone' : (mode ?? 'drop');
}

const mergeTables: Translation = (settings) => {
  settings.integer('logical.table.cache.size');
  return {
    type: 'merge_tables',
    regex: settings.regex('topic.regex'),
    to: settings.replacement('topic.replacement'),
    unique_keys: settings.flag('key.enforce.uniqueness'),
    key_field: settings.text('key.field.name'),
    key_regex: settings.regex('key.field.regex'),
    key_to: settings.replacement('key.field.replacement'),
    schema_names: settings.choice('schema.name.adjustment.mode', ['none', 'avro']),
  };
};

const TRANSLATIONS = new Map<string, Translation>([
  ['EventRouter', outbox],
  ['ExtractNewRecordState', flatten],
  ['ByLogicalTableRouter', mergeTables],
  ['ToLogicalTopicRouter', mergeTables],
  [
    'RegexRouter',
    (settings) => ({ type: 'route', regex: settings.regex('regex'), to: settings.replacement('replacement') }),
  ],
  [
    'DecodeLogicalDecodingMessageContent',
    (settings) => ({ type: 'decode_message', keep_nulls: settings.flag('fields.null.include') }),
  ],
  ['ExtractField$Key', (settings) => ({ type: 'extract', from: 'key', field: settings.required('field') })],
  ['ExtractField$Value', (settings) => ({ type: 'extract', from: 'value', field: settings.required('field') })],
  ['Filter', () => ({ type: 'drop' })],
]);

export function transforms(connector: Properties): object[] {
  connector.raw('predicates');
  return (connector.list('transforms') ?? []).flatMap((name) => {
    const settings = connector.under(`transforms.${name}`);
    const type = settings.required('type');
    // Others have classes of the same short names, such as Debezium's scripted Filter.
    const isKnown = /^(io\.debezium\.(?!transforms\.Filter)|org\.apache\.kafka\.|[\w$]+$)/.test(type);
    const translate = isKnown ? TRANSLATIONS.get(type.split('.').at(-1)!) : undefined;
    if (translate) return { ...translate(settings), when: predicate(settings, connector) };
    for (const other of settings.rest()) settings.raw(other);
    return settings.refuse('type', `names a transform that is not supported: ${type}`) ?? [];
  });
}

function predicate(transform: Properties, connector: Properties): object | undefined {
  const [name, not] = [transform.text('predicate'), transform.flag('negate') || undefined];
  if (name === undefined) return undefined;
  const settings = connector.under(`predicates.${name}`);
  switch (settings.raw('type')?.split('.').at(-1)) {
    case 'TopicNameMatches':
      return { topic: settings.regex('pattern') ?? settings.required('pattern'), not };
    case 'RecordIsTombstone':
      return { tombstone: true, not };
    case 'HasHeaderKey':
      return { header: settings.required('name'), not };
    default:
      return settings.refuse('type', 'is supported only as TopicNameMatches, RecordIsTombstone or HasHeaderKey');
  }
}
