import { TailraceError } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import { qualifiedName, type Column, type Table } from '../../change/table.ts';
import { Literal } from '../byte-writer.ts';
import { constant, datum, struct, type CellPiece, type Datum } from '../connect/datum.ts';
import type { ValueWriter } from '../json/write-value.ts';
import { adjustName, isListed } from './java.ts';
import { masked, type Mask } from './masks.ts';
import type { DebeziumOptions } from './options.ts';
import { binlogCodec } from './types/binlog.ts';
import { render, Unconvertible, type Codec, type Modes } from './types/codec.ts';
import { schemaDefault } from './types/default.ts';
import { postgresCodec } from './types/postgres.ts';

type Side = CellPiece['side'];

/** One table's keys and rows, as Debezium types and spells them. */
export class TableData {
  /** The columns of a message's key. */
  readonly keyColumns: readonly number[];
  readonly #table: Table;
  readonly #topic: string;
  readonly #options: DebeziumOptions;
  readonly #log: Logger;

  constructor(table: Table, topic: string, options: DebeziumOptions, log: Logger) {
    this.#table = table;
    this.#topic = topic;
    this.#options = options;
    this.#log = log;
    const patterns = options.key_columns.flatMap((rule) =>
      isListed([rule.table], qualifiedName(table)) ? rule.columns : [],
    );
    const chosen = patterns.flatMap((pattern) => {
      const matches = table.columns.flatMap(({ name }, index) => (isListed([pattern], name) ? [index] : []));
      if (matches.length > 0) return matches;
      throw new TailraceError(
        'config',
        `No captured column of ${qualifiedName(table)} matches the key column ${pattern}.`,
        {
          remedy: 'Correct key_columns, or take the column out of exclude_columns.',
        },
      );
    });
    this.keyColumns = chosen.length > 0 ? [...new Set(chosen)] : (table.declaredKey ?? table.key);
  }

  schemaName(suffix: string): string {
    return adjustName(this.#options.schema_names, `${this.#topic}.${suffix}`);
  }

  key(side: Side, copied: boolean, numeric = this.#options.numeric_decimals.includes('key')): Datum | undefined {
    if (this.keyColumns.length === 0) return undefined;
    const modes = { ...this.#options, copied, numeric, unconvertible: 'stop' as const };
    const fields = this.keyColumns.map((index): [string, Datum] => {
      const [name, field] = this.#field(index, side, modes, (codec) => codec);
      // Debezium's PostgreSQL connector does not look up a column that it leaves out of values.
      const isUnknown = this.#table.dialect === 'postgresql' && this.#masks(index).some((rule) => 'omit' in rule);
      return [name, isUnknown ? { ...field, schema: { ...field.schema, optional: true, default: undefined } } : field];
    });
    return struct({ name: this.schemaName('Key') }, fields);
  }

  row(side: Side, isPresent: boolean, copied: boolean): Datum {
    const modes = { ...this.#options, copied, numeric: this.#options.numeric_decimals.includes('value') };
    const fields = this.#table.columns.flatMap((column, index) => {
      const masks = this.#masks(index);
      const [mask] = masks;
      if (masks.some((rule) => 'omit' in rule) || (mask && 'omit' in mask)) return [];
      return [this.#field(index, side, modes, (codec) => (mask ? masked(codec, column, mask) : codec))];
    });
    const row = struct({ optional: true, name: this.schemaName('Value') }, fields);
    return isPresent ? row : constant(row.schema, null);
  }

  #masks(index: number): Mask[] {
    const name = `${qualifiedName(this.#table)}.${this.#table.columns[index]!.name}`;
    return this.#options.masks.filter(({ columns }) => isListed(columns, name));
  }

  #field(
    index: number,
    side: Side,
    settings: Omit<Modes, 'guard'>,
    hide: (codec: Codec) => Codec & { ifNull?: string },
  ): [string, Datum] {
    const table = this.#table;
    const column = table.columns[index]!;
    const modes: Modes = { ...settings, guard: (write) => this.#guarded(write, column, settings) };
    const codecOf = (chosen: Modes): Codec =>
      table.dialect === 'postgresql'
        ? postgresCodec(column.type, column.nativeType, chosen)
        : binlogCodec(table, column, chosen);
    const codec = hide(codecOf(modes));
    const fallback = schemaDefault(table.dialect, column, codecOf({ ...modes, copied: false }));
    // Connect refuses a required field with no value, so one that the log left out gets a stand-in.
    const absent =
      codec.ifNull ?? (column.nullable ? 'null' : (fallback ?? codec.zeroJson ?? render(codec.write, codec.zero)));
    const piece = {
      side,
      column: index,
      write: codec.partial ? modes.guard(codec.write) : codec.write,
      absent: new Literal(absent),
    };
    const schema = { ...codec.schema, optional: column.nullable, default: fallback };
    return [
      modes.field_names === 'avro' ? adjustName('avro', column.name.replaceAll('.', '_')) : column.name,
      datum(schema, piece),
    ];
  }

  #guarded(write: ValueWriter, column: Column, { unconvertible }: DebeziumOptions): ValueWriter {
    let hasWarned = false;
    return (out, source, start, end) => {
      const first = out.length;
      try {
        write(out, source, start, end);
      } catch (cause) {
        if (!(cause instanceof Unconvertible)) throw cause;
        const problem = `${qualifiedName(this.#table)}.${column.name} holds ${cause.message}, which Debezium's encoding cannot.`;
        if (unconvertible === 'stop' || !column.nullable) {
          throw new TailraceError('rejected', problem, {
            remedy: 'Choose a mode that can, exclude the column or, if it is nullable, set unconvertible: warn.',
          });
        }
        if (!hasWarned) this.#log.warn({}, `${problem} Such values are written as null.`);
        hasWarned = true;
        out.length = first;
        out.ascii('null');
      }
    };
  }
}
