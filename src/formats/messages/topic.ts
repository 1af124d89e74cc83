import type { TableName } from '../../change/table.ts';

const MAX_LENGTH = 249;

/** Debezium's name for a table's topic. Two tables can get the same one, such as `a$b` and `a_b`. */
export function topicName(prefix: string, { schema, name }: TableName, delimiter = '.'): string {
  // Logical messages come in a table with no schema.
  return (schema ? [prefix, schema, name] : [prefix, name])
    .join(delimiter)
    .replaceAll(/[^\w.-]/g, '_')
    .slice(0, MAX_LENGTH);
}
