import type { Staleness } from '../../../change/source.ts';
import type { TableName } from '../../../change/table.ts';
import { Tokens } from './tokens.ts';

/** What a statement does to one table's definition. Column names are as it spells them. */
export interface Alteration {
  readonly kind: 'alter';
  readonly table: TableName;
  readonly dropped: string[];
  readonly renamed: [from: string, to: string][];
  /** Columns that start out NULL in every row. */
  readonly added: string[];
  stale?: Staleness;
  /** It may have changed which deletes and updates cascade. */
  rewires?: boolean;
  /** The table that takes this name. */
  from?: TableName;
  dropsTable?: boolean;
}

export type Effect =
  | Alteration
  | { readonly kind: 'truncate'; readonly table: TableName }
  | { readonly kind: 'drop database'; readonly schema: string }
  /** Changes that were logged as SQL text. `tables` has every name that could be one of their targets. */
  | { readonly kind: 'write'; readonly verb: string; readonly tables: readonly TableName[] };

const CASCADING = / ON (DELETE|UPDATE) (CASCADE|SET) /;
const NOT_A_COLUMN = ['INDEX', 'KEY', 'FULLTEXT', 'SPATIAL', 'UNIQUE', 'PRIMARY', 'FOREIGN', 'CONSTRAINT', 'CHECK'];
/** Clauses of ALTER TABLE that leave every value as it is. */
const HARMLESS = [
  ...['ALTER', 'ALGORITHM', 'LOCK', 'FORCE', 'ORDER BY', 'RENAME INDEX', 'RENAME KEY', 'ENABLE KEYS', 'DISABLE KEYS'],
  ...['WITH VALIDATION', 'WITHOUT VALIDATION', 'COMMENT', 'AUTO_INCREMENT', 'ROW_FORMAT', 'KEY_BLOCK_SIZE', 'DEFAULT'],
  ...['CHARACTER SET', 'CHARSET', 'COLLATE', 'STATS_PERSISTENT', 'STATS_AUTO_RECALC', 'STATS_SAMPLE_PAGES'],
  ...['ENCRYPTION', 'COMPRESSION', 'TABLESPACE', 'ENGINE = INNODB', 'ENGINE INNODB', 'PARTITION BY'],
  ...['REMOVE PARTITIONING', 'ADD PARTITION'],
  ...['ANALYZE', 'CHECK', 'OPTIMIZE', 'REBUILD', 'COALESCE', 'REORGANIZE'].map((verb) => `${verb} PARTITION`),
  ...NOT_A_COLUMN.flatMap((what) => [`ADD ${what}`, `DROP ${what}`]),
];
/** Words in a new column's definition that give old rows a value. */
const FILLS_IN = / (NOT NULL|DEFAULT(?! NULL )|AS|AUTO_INCREMENT|SERIAL|PRIMARY|TIMESTAMP(?!.* NULL )) /;

/** Reads no more of a statement than its verb, its tables, and what each clause is about. */
export function effectsOf(sql: string, schema: string, sqlMode: number): Effect[] {
  const tokens = Tokens.of(sql, sqlMode);
  if (tokens.take('SET STATEMENT')) tokens.takeThrough('FOR');
  const verb = tokens.next()?.word ?? '';
  const modifiers = tokens.takeAll('OR REPLACE', 'ONLINE', 'IGNORE', 'LOW_PRIORITY', 'HIGH_PRIORITY', 'DELAYED');
  const table = (from: Tokens = tokens): TableName => {
    from.takeAll('IF EXISTS', 'IF NOT EXISTS');
    return from.table(schema);
  };
  switch (verb) {
    case 'INSERT':
    case 'REPLACE':
      tokens.take('INTO');
      return [{ kind: 'write', verb, tables: [table()] }];
    case 'LOAD':
      return tokens.takeThrough('INTO TABLE') ? [{ kind: 'write', verb, tables: [table()] }] : [];
    case 'UPDATE':
    case 'DELETE':
    case 'WITH':
      return [{ kind: 'write', verb, tables: namesBefore(tokens, schema, verb === 'UPDATE' ? 'SET' : 'WHERE', verb) }];
    case 'SELECT':
    case 'DO':
      // A call of a stored function that writes.
      return [{ kind: 'write', verb, tables: [{ schema: table().schema, name: '' }] }];
    case 'TRUNCATE':
      tokens.take('TABLE');
      return [{ kind: 'truncate', table: table() }];
    case 'REPAIR':
      tokens.take('TABLE', 'TABLES');
      return tokens.list().map((item) => alteration(table(item), { reason: 'it was repaired', remedy: 'repair' }));
    case 'RENAME':
      if (!tokens.take('TABLE', 'TABLES')) return [];
      return tokens.list().flatMap((pair) => {
        const from = table(pair);
        pair.takeThrough('TO');
        return moved(from, table(pair));
      });
    case 'ALTER':
      return tokens.take('TABLE') ? alterTable(table(), tokens, schema, modifiers.includes('IGNORE')) : [];
    case 'CREATE':
    case 'DROP': {
      const destroys = verb === 'DROP' || modifiers.includes('OR REPLACE');
      if (tokens.take('DATABASE', 'SCHEMA')) return destroys ? [{ kind: 'drop database', schema: table().name }] : [];
      if (tokens.take('UNIQUE INDEX', 'INDEX')) return tokens.takeThrough('ON') ? [alteration(table())] : [];
      if (!tokens.take('TABLE', 'TABLES')) return [];
      if (verb === 'DROP') return tokens.list().map((item) => ({ ...replaced(table(item)), dropsTable: true }));
      return [destroys ? replaced(table()) : alteration(table())];
    }
    default:
      return [];
  }
}

export function alteration(table: TableName, stale?: Staleness): Alteration {
  return { kind: 'alter', table, dropped: [], renamed: [], added: [], stale };
}

export function replaced(table: TableName): Alteration {
  return { ...alteration(table, { reason: 'another table took its name', remedy: 'copy' }), rewires: true };
}

function moved(from: TableName, to: TableName): Alteration[] {
  return [replaced(from), { ...replaced(to), from }];
}

function namesBefore(tokens: Tokens, schema: string, last: string, verb: string): TableName[] {
  const names: TableName[] = [];
  for (let depth = 0, token; (token = tokens.peek()) && (token.word !== last || depth > 0 || verb === 'WITH');) {
    if (token.name !== undefined) names.push(tokens.table(schema));
    else depth += { '(': 1, ')': -1 }[tokens.next()!.word] ?? 0;
  }
  return names;
}

function alterTable(table: TableName, tokens: Tokens, schema: string, ignoresErrors: boolean): Effect[] {
  const own = alteration(table);
  const effects = [own];
  const doubt = (reason: string): void => void (own.stale ??= { reason, remedy: 'repair' });
  if (ignoresErrors) doubt('ALTER IGNORE may have removed rows');
  own.rewires = CASCADING.test(` ${tokens.words()} `);
  if (tokens.take('WAIT')) tokens.next();
  tokens.take('NOWAIT');

  // A list of partitions has commas too, so what follows one is no clause.
  for (const clause of tokens.list()) {
    const isAboutPartitions = clause.peek(1)?.word === 'PARTITION';
    if (!clause.peek() || clause.take(...HARMLESS)) {
      if (isAboutPartitions) break;
      continue;
    }
    if (isAboutPartitions || clause.take('CONVERT TABLE')) {
      doubt('rows came or went with a partition');
      if (!isAboutPartitions || clause.takeThrough('TABLE')) effects.push(replaced(clause.table(schema)));
      break;
    }
    const verb = clause.take('RENAME COLUMN', 'ADD', 'DROP', 'CHANGE', 'MODIFY', 'RENAME');
    clause.takeAll('COLUMN', 'IF EXISTS', 'IF NOT EXISTS');
    if (verb === 'ADD') {
      for (const column of clause.take('(') ? clause.list() : [clause]) {
        const name = column.name();
        if (!FILLS_IN.test(` ${column.words()} `)) own.added.push(name);
      }
    } else if (verb === 'DROP') own.dropped.push(clause.name());
    else if (verb === 'RENAME') {
      clause.take('TO', 'AS');
      effects.push(...moved(table, clause.table(schema)));
    } else {
      if (verb === 'RENAME COLUMN' || verb === 'CHANGE') {
        const from = clause.name();
        clause.take('TO');
        own.renamed.push([from, clause.name()]);
      }
      if (verb !== 'RENAME COLUMN') doubt('ALTER TABLE may have changed its values');
    }
  }
  return effects;
}
