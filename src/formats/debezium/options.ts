import { getHashes } from 'node:crypto';
import * as z from 'zod';

const isRegex = (text: string): boolean => {
  try {
    return Boolean(new RegExp(text));
  } catch {
    return false;
  }
};
const regex = z.string().refine(isRegex, 'Not a regular expression that JavaScript reads.');
const regexes = z.array(regex);
const converter = z.enum(['json_with_schema', 'json', 'string', 'bytes']).default('json_with_schema');
const names = z.enum(['none', 'avro']).default('none');
const flag = z.boolean().default(false);
const route = {
  regex: regex.describe('Must match the whole topic.'),
  to: z.string().describe('May hold $1 or $<name>.'),
};

const when = z
  .strictObject({ topic: regex, tombstone: z.literal(true), header: z.string(), not: z.boolean() })
  .partial()
  .optional()
  .describe('Applies it only to messages with this topic, with no value, or with this header.');

const outbox = z.strictObject({
  type: z.literal('outbox'),
  when,
  id: z.string().default('id').describe('The column for the `id` header.'),
  key: z.string().default('aggregateid').describe('The column for the key.'),
  payload: z.string().default('payload').describe('The column for the value.'),
  timestamp: z.string().optional().describe("The column for the message's timestamp."),
  route_by: z.string().default('aggregatetype').describe('The column that chooses the topic.'),
  regex: route.regex.default('(?<routedByValue>.*)'),
  to: route.to.default('outbox.event.$<routedByValue>'),
  place: z
    .array(z.string().regex(/^[^:]+:(header|envelope|partition)(:[^:]+)?$/))
    .default([])
    .describe('More columns, each as column:header|envelope|partition[:name].'),
  ignore_missing: flag.describe('Passes over placed columns that the table lacks.'),
  expand_json: flag.describe('Writes a JSON payload as JSON, not as a string.'),
  keep_nulls: flag.describe('Keeps null members when it expands.'),
  tombstone_if_empty: flag.describe('Makes a tombstone of a null or blank payload.'),
  stop_on_update: flag.describe('Stops at an UPDATE, which is otherwise dropped with a warning.'),
});

const flatten = z.strictObject({
  type: z.literal('flatten'),
  when,
  deletes: z
    .enum(['tombstone', 'drop', 'delete-to-tombstone', 'rewrite', 'rewrite-with-tombstone', 'keep-tombstone'])
    .default('tombstone')
    .describe('What becomes of a delete and its tombstone.'),
  add_fields: z.array(z.string()).default([]).describe('Fields of the envelope, each as [struct.]name[:alias].'),
  add_headers: z.array(z.string()).default([]).describe('The same, as headers.'),
  field_prefix: z.string().default('__'),
  header_prefix: z.string().default('__'),
  route_by: z.string().optional().describe('A column whose value becomes the topic.'),
});

const mergeTables = z.strictObject({
  type: z.literal('merge_tables'),
  when,
  ...route,
  unique_keys: z.boolean().default(true).describe("Adds a field to the key that names the row's own topic."),
  key_field: z.string().default('__dbz__physicalTableIdentifier'),
  key_regex: regex.optional().describe("With key_to, shortens that field's value."),
  key_to: z.string().optional(),
  schema_names: names,
});

const transform = z.discriminatedUnion('type', [
  outbox,
  flatten,
  mergeTables,
  z.strictObject({ type: z.literal('route'), when, ...route }),
  z.strictObject({ type: z.literal('decode_message'), when, keep_nulls: flag }),
  z.strictObject({ type: z.literal('extract'), when, from: z.enum(['key', 'value']), field: z.string() }),
  z.strictObject({ type: z.literal('drop'), when }),
]);

const length = z.int().min(0).max(1_000_000);
const columns = regexes.describe('Regular expressions for schema.table.column.');
const hash = z.string().refine((name) => getHashes().includes(name), 'Not a hash that Node knows, such as sha256.');
const mask = z.union([
  z.strictObject({ columns, omit: z.literal(true).describe('Leaves them out of values, though not out of keys.') }),
  z.strictObject({ columns, truncate: length }),
  z.strictObject({ columns, stars: length }),
  z.strictObject({ columns, hash, salt: z.string(), version: z.literal([1, 2]).default(2) }),
]);

export const debeziumOptions = z.strictObject({
  topic_delimiter: z
    .string()
    .regex(/^[\w.-]+$/)
    .default('.'),
  key_converter: converter,
  value_converter: converter,
  context_headers: z.boolean().default(true).describe('Adds the __debezium.context headers.'),
  null_snapshot_flag: flag.describe('Writes source.snapshot of a streamed change as null, not "false".'),
  schema_names: names.describe('With avro, what Avro forbids in a name becomes _.'),
  field_names: names,

  decimals: z.enum(['precise', 'string', 'double']).default('precise'),
  numeric_decimals: z
    .array(z.enum(['key', 'value']))
    .default([])
    .describe('Where precise ones are JSON numbers.'),
  times: z
    .enum(['adaptive', 'adaptive_time_microseconds', 'connect', 'isostring', 'microseconds', 'nanoseconds'])
    .optional()
    .describe('By default adaptive on PostgreSQL, and adaptive_time_microseconds elsewhere.'),
  binary: z.enum(['bytes', 'base64', 'base64-url-safe', 'hex']).default('bytes'),
  intervals: z.enum(['numeric', 'string']).default('numeric'),
  hstore: z.enum(['json', 'map']).default('json'),
  unsigned_bigint: z.enum(['long', 'precise']).default('long'),
  unknown_types: z.enum(['string', 'binary']).default('string').describe('For types that Debezium has no mapping for.'),
  boolean_tinyints: regexes.default([]).describe('Columns whose TINYINT(1) is written as a boolean.'),
  widen_short_years: flag.describe('On MySQL and MariaDB, moves the years 0 to 99 to 1970 to 2069.'),
  unconvertible: z
    .enum(['stop', 'warn'])
    .default('stop')
    .describe('For a value that its mode cannot hold, such as a precise NaN. With warn, it is written as null.'),

  skip: z
    .array(z.enum(['c', 'u', 'd', 't']))
    .default(['t'])
    .describe('Operations that are not sent.'),
  skip_unchanged: flag.describe('Drops updates that change no captured column. It needs whole old rows.'),
  key_columns: z
    .array(z.strictObject({ table: regex, columns: regexes }))
    .default([])
    .describe('Other columns than the primary key, for the keys of matching tables.'),
  masks: z.array(mask).default([]).describe('The first that matches a column applies.'),
  message_prefixes: regex.default('.*').describe('Which logical messages are sent.'),
  heartbeat_ms: z
    .int()
    .positive()
    .max(2 ** 31 - 1)
    .optional()
    .describe('How often a heartbeat is sent.'),
  heartbeat_topic: z.string().optional().describe('By default __debezium-heartbeat.<prefix>.'),
  transactions: flag.describe('Numbers the events of each transaction, and sends its BEGIN and END.'),
  transaction_topic: z.string().default('transaction').describe('What follows the prefix in their topic.'),
  transforms: z.array(transform).default([]),
});

export type DebeziumOptions = z.output<typeof debeziumOptions>;
export type TransformOptions<Type = unknown> = Extract<DebeziumOptions['transforms'][number], { type: Type }>;
