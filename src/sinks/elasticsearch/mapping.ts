import { keyNames, type ColumnType } from '../../change/table.ts';
import type { Documents } from './document.ts';

export interface Field {
  readonly type: string;
  readonly [parameter: string]: unknown;
}

/** Left in the `_meta` of an index that we made. */
export interface Provenance {
  readonly format: 1;
  /** A hash of the config's mappings and settings for it. */
  readonly design: string;
  /** The columns that ids are made of. */
  readonly key: readonly string[];
  /** The type that we chose for each field. The fields that it lacks are the user's. */
  readonly fields: Readonly<Record<string, string>>;
}

/** Stands for the mapping of embedded JSON, which is left to the user or the server. */
export const EMBEDDED = 'embedded';

/** As in the server's dynamic mapping. */
export const LONGEST_KEYWORD = 256;

const EXACT = { fields: { keyword: { type: 'keyword', ignore_above: LONGEST_KEYWORD } } };
/** NaN, infinity and zero dates stay in the document, though they cannot be searched for. */
const LENIENT = { ignore_malformed: true };
const DOUBLE_DIGITS = 15;

export function fieldsOf({ table, embedded }: Documents): [name: string, field: Field][] {
  return table.columns.map(({ name, type }) => [name, embedded.has(name) ? { type: EMBEDDED } : fieldOf(type)]);
}

/** Whether the index can take these documents. Neither a field's type nor a document's id can be changed in place. */
export function fits({ key, fields }: Provenance, documents: Documents): boolean {
  const isSameType = ([name, { type }]: [string, Field]): boolean =>
    !Object.hasOwn(fields, name) || fields[name] === type;
  return String(key) === String(keyNames(documents.table)) && fieldsOf(documents).every(isSameType);
}

/** Each kind gets its widest type, so that widening a column needs no new index. */
function fieldOf(type: ColumnType): Field {
  switch (type.kind) {
    case 'boolean':
      return { type: 'boolean' };
    case 'integer':
      return { type: 'long', ...LENIENT, ...(type.unsigned && type.bits === 64 && EXACT) };
    case 'float':
      return { type: 'double', ...LENIENT };
    case 'decimal':
      return { type: 'double', ...LENIENT, ...((type.precision ?? Infinity) > DOUBLE_DIGITS && EXACT) };
    case 'date':
    case 'timestamp':
    case 'timestamptz':
      return { type: 'date', ...LENIENT };
    case 'bytes':
      return { type: 'binary', ...EXACT };
    case 'array':
      return fieldOf(type.element);
    case 'text':
      return { type: 'text', ...EXACT };
    case 'json':
      return { type: 'text' };
    default:
      return { type: 'keyword' };
  }
}
