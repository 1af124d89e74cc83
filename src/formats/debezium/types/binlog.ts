import type { Column, Table } from '../../../change/table.ts';
import { canonicalFloat } from '../../canonical-float.ts';
import { logical } from '../../connect/schema.ts';
import type { ValueWriter } from '../../json/write-value.ts';
import { isListed, javaFloat, writeJavaText } from '../java.ts';
import { bitsCodec } from './binary.ts';
import { stringCodec, textWriter, type Codec, type Modes } from './codec.ts';
import { commonCodec, integerCodec } from './common.ts';
import { decimalCodec } from './decimal.ts';
import { binlogShape } from './geometry.ts';
import { intervalParts } from './interval.ts';
import { timeCodec } from './time.ts';

const SHAPES = /^(geom|(multi)?(point|linestring|polygon))/;

const VECTOR: Codec = {
  schema: { ...logical('array', 'data.FloatVector'), items: { type: 'float' } },
  zero: '\\x',
  write: textWriter((text) => {
    const bytes = Buffer.from(text.slice(2), 'hex');
    const floats = Array.from({ length: bytes.length / 4 }, (_, index) => bytes.readFloatLE(4 * index));
    return `[${floats.map((value) => javaFloat(Number(canonicalFloat(value, 32)), 32)).join(',')}]`;
  }),
};

export function binlogCodec(table: Table, { name, type, nativeType, nullable }: Column, modes: Modes): Codec {
  const [, base = '', size = ''] = /^(\w*)(?:\((.*)\))?/s.exec(nativeType)!;
  if (base === 'tinyint' && size === '1' && isListed(modes.boolean_tinyints, `${table.schema}.${table.name}.${name}`)) {
    return { schema: { type: 'boolean' }, zero: '0', write: textWriter((text) => `${text !== '0'}`) };
  }
  if (base === 'mediumint') return integerCodec(32);
  if (base === 'year') return { ...integerCodec(32), schema: logical('int32', 'time.Year') };
  if (base === 'bit' && size !== '1') return bitsCodec(Number(size), Math.ceil(Number(size) / 8), BigInt);
  if (base === 'time')
    return durationCodec(timeCodec({ kind: 'time', precision: Number(size) }, nullable, table.dialect, modes));
  if (base === 'vector') return VECTOR;
  if (SHAPES.test(base)) return binlogShape(base === 'point');
  if (base === 'bigint' && nativeType.includes('unsigned') && modes.unsigned_bigint === 'precise') {
    return decimalCodec({ ...modes, decimals: 'precise' }, 20, 0);
  }
  if (base === 'float' && size !== '') {
    return { schema: { type: 'double' }, zero: '0', write: textWriter((text) => javaFloat(Math.fround(+text))) };
  }
  if (base === 'set' || base === 'enum') {
    const labels = Array.from(size.matchAll(/'((?:[^']|'')*)'/g), ([, label]) => label!.replaceAll(',', '\\,'));
    return stringCodec(logical('string', base === 'set' ? 'data.EnumSet' : 'data.Enum', { allowed: labels.join(',') }));
  }
  if (type.kind === 'json' && table.dialect === 'mariadb') return stringCodec();
  const codec = commonCodec(type, nullable, table.dialect, modes) ?? stringCodec();
  return type.kind === 'json' && !modes.copied ? { ...codec, write: writeCompactJson } : codec;
}

/** A TIME may be negative or longer than a day, so its cell is an interval. Its default is a time. */
function durationCodec(time: Codec): Codec {
  const write: ValueWriter = (out, source, start, end) => {
    const text = source.toString('latin1', start, end);
    const clock = text.startsWith('P') ? intervalParts(text).slice(3).join(':') : text;
    const cell = Buffer.from(clock.includes('-') ? `-${clock.replaceAll('-', '')}` : clock);
    time.write(out, cell, 0, cell.length);
  };
  return { ...time, write };
}

/** Debezium prints the binlog's binary JSON with no spaces. */
const writeCompactJson: ValueWriter = (out, source, start, end) => {
  writeJavaText(out, source.toString('utf8', start, end).replaceAll(/("[^"\\]*(?:\\.[^"\\]*)*")| /g, '$1'));
};
