export type SchemaType =
  'boolean' | `int${8 | 16 | 32 | 64}` | 'float' | 'double' | 'string' | 'bytes' | 'array' | 'map' | 'struct';

/** A Kafka Connect schema, as its JSON converter spells it. */
export interface Schema {
  readonly type: SchemaType;
  readonly fields?: readonly FieldSchema[] | undefined;
  readonly items?: Schema;
  readonly keys?: Schema;
  readonly values?: Schema;
  readonly optional?: boolean;
  readonly name?: string | undefined;
  readonly version?: number | undefined;
  readonly doc?: string;
  readonly parameters?: Readonly<Record<string, string>>;
  /** JSON text, so that no number is rounded. */
  readonly default?: string | undefined;
}

export type FieldSchema = Schema & { readonly field: string };

export function optional<Kind extends Schema>(schema: Kind): Kind {
  return { ...schema, optional: true };
}

/** One of Debezium's logical types, such as `time.Date`. */
export function logical(type: SchemaType, name: string, parameters?: Schema['parameters']): Schema {
  return { type, name: `io.debezium.${name}`, version: 1, ...(parameters && { parameters }) };
}

export function fieldsOf(schemas: Readonly<Record<string, Schema>>): FieldSchema[] {
  return Object.entries(schemas).map(([field, schema]) => ({ ...schema, field }));
}

/** The order of the members counts: a key's bytes choose its partition. */
export function printSchema(schema: Schema, field?: string): string {
  const { fields, items, keys, values } = schema;
  const members = {
    type: JSON.stringify(schema.type),
    fields: fields && `[${fields.map((member) => printSchema(member, member.field)).join(',')}]`,
    items: items && printSchema(items),
    keys: keys && printSchema(keys),
    values: values && printSchema(values),
    optional: String(schema.optional ?? false),
    name: JSON.stringify(schema.name),
    version: JSON.stringify(schema.version),
    doc: JSON.stringify(schema.doc),
    parameters: JSON.stringify(schema.parameters),
    default: schema.default,
    field: JSON.stringify(field),
  };
  const present = Object.entries(members).filter(([, json]) => json !== undefined);
  return `{${present.map(([name, json]) => `"${name}":${json}`).join(',')}}`;
}
