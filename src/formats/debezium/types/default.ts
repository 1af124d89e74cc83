import type { Column, Dialect } from '../../../change/table.ts';
import { render, Unconvertible, type Codec } from './codec.ts';
import { baseName } from './postgres.ts';

const PARSED_KINDS = /^(boolean|integer|float|decimal|date|time|timestamp|timestamptz|interval|enum|uuid|json)$/;
const PARSED_TEXTS = /^(text|character( varying)?|bpchar|xml|bit( varying)?)$/;
const GENERATED = /^\(?[\w.]+\(.*\)|^(current_(timestamp|time|date)|localtime(stamp)?)$/is;
const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;

/** The JSON of the default that Debezium puts in a column's schema. It guesses much, and so must we. */
export function schemaDefault(dialect: Dialect, column: Column, codec: Codec): string | undefined {
  const { type, default: expression } = column;
  if (expression === undefined || column.generated || codec.schema.type === 'struct') return undefined;
  let cell =
    dialect === 'postgresql'
      ? postgresDefault(column, expression, codec)
      : binlogDefault(column, expression, dialect, codec);
  if (cell === undefined) return undefined;
  if (type.kind === 'integer' || type.kind === 'float' || type.kind === 'decimal') {
    if (!NUMBER.test(cell) || (type.kind === 'integer' && cell.includes('.'))) return undefined;
    if (type.kind === 'decimal' && type.scale) {
      const [units, fraction = ''] = cell.split('.');
      cell = `${units}.${fraction.padEnd(type.scale, '0').slice(0, type.scale)}`;
    }
  }
  try {
    const json = render(codec.write, cell);
    return json === 'null' ? undefined : json;
  } catch (error) {
    if (error instanceof Unconvertible || error instanceof SyntaxError) return undefined;
    throw error;
  }
}

function postgresDefault({ type, nativeType }: Column, expression: string, { zero }: Codec): string | undefined {
  const name = baseName(nativeType);
  const isParsed = type.kind === 'text' ? PARSED_TEXTS.test(name) : PARSED_KINDS.test(type.kind);
  if (!isParsed || name === 'oid' || name === 'money' || expression.startsWith('NULL::')) return undefined;
  if (GENERATED.test(expression)) {
    if (type.kind === 'enum' || type.kind === 'interval') return undefined;
    if (type.kind === 'uuid') return '00000000-0000-0000-0000-000000000000';
    return type.kind === 'json' ? '{}' : type.kind === 'decimal' ? '0.0' : zero;
  }
  const text = /'([^']*(?:''[^']*)*)'/.exec(expression)?.[1]?.replaceAll("''", "'") ?? expression;
  return /^(date|time)/.test(type.kind) && !/^(\d|-?infinity)/.test(text) ? undefined : text;
}

function binlogDefault(
  { type, nativeType }: Column,
  expression: string,
  dialect: Dialect,
  { zero }: Codec,
): string | undefined {
  if (type.kind.startsWith('timestamp') && /^current_timestamp/i.test(expression)) return zero;
  if (type.kind === 'bytes' || type.kind === 'json') return undefined;
  if (type.kind === 'boolean') return { "b'1'": 't', "b'0'": 'f' }[expression];
  if (nativeType.startsWith('bit'))
    return /^b'[01]+'$/.test(expression) ? `${BigInt(`0b${expression.slice(2, -1)}`)}` : undefined;
  const isTime = /^(date|time|interval)/.test(type.kind);
  // MariaDB's catalog gives a string as a literal. Debezium takes off its outer quotes and leaves the inner ones doubled.
  const text =
    dialect === 'mariadb'
      ? (/^'(.*)'$/s.exec(expression)?.[1] ?? NUMBER.exec(expression)?.[0])
      : expression.replaceAll("'", "''");
  return isTime && !/^-?\d/.test(text ?? '') ? undefined : text;
}
