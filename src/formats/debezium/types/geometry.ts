import { fieldsOf, logical, optional, type Schema } from '../../connect/schema.ts';
import { javaFloat } from '../java.ts';
import { textWriter, type Codec } from './codec.ts';

const DOUBLE: Schema = { type: 'double' };
const SRID: Schema = { type: 'int32', optional: true };
const [WKB_POINT, WKB_LINE_STRING, WKB_POLYGON] = [1, 2, 3];
const EWKB_HAS_SRID = 0x2000_0000;

const shape = (name: string, doc: string, fields: Record<string, Schema>): Schema => ({
  ...logical('struct', `data.geometry.${name}`),
  fields: fieldsOf(fields),
  doc,
});
const POINT = shape('Point', 'Geometry (POINT)', {
  x: DOUBLE,
  y: DOUBLE,
  wkb: optional({ type: 'bytes' }),
  srid: SRID,
});
const LINE = shape('Line', 'Geometry (LINE)', { a: DOUBLE, b: DOUBLE, c: DOUBLE });
const CIRCLE = shape('Circle', 'Geometry (CIRCLE)', { center: POINT, radius: DOUBLE });
const GEOGRAPHY = shape('Geography', 'Geography', { wkb: { type: 'bytes' }, srid: SRID });
const GEOMETRY: Schema = {
  ...shape('Geometry', 'Geometry', {
    wkb: { type: 'bytes' },
    srid: SRID,
    extensions: { type: 'map', keys: { type: 'string' }, values: { type: 'string' }, optional: true },
  }),
  version: 2,
};

/** Little-endian well-known binary, in base64. */
function wkb(header: readonly number[], coordinates: readonly number[]): string {
  const bytes = Buffer.alloc(1 + 4 * header.length + 8 * coordinates.length, 1);
  let at = 1;
  for (const value of header) at = bytes.writeUInt32LE(value, at);
  for (const value of coordinates) at = bytes.writeDoubleLE(value, at);
  return bytes.toString('base64');
}

function point(x = 0, y = 0, srid: number | null = null): string {
  return `{"x":${javaFloat(x)},"y":${javaFloat(y)},"wkb":"${wkb([WKB_POINT], [x, y])}","srid":${srid}}`;
}

function line(coordinates: readonly number[], extensions: object): string {
  return JSON.stringify({ wkb: wkb([WKB_LINE_STRING, coordinates.length / 2], coordinates), srid: null, extensions });
}

function ring(corners: readonly number[], type: string): string {
  const isClosed = corners[0] === corners.at(-2) && corners[1] === corners.at(-1);
  const closed = isClosed ? corners : [...corners, ...corners.slice(0, 2)];
  return JSON.stringify({ wkb: wkb([WKB_POLYGON, 1, closed.length / 2], closed), srid: null, extensions: { type } });
}

function native(schema: Schema, zero: string, toJson: (numbers: number[], text: string) => string): Codec {
  return { schema, zero, write: textWriter((text) => toJson(text.match(/[\w.+-]+/g)!.map(Number), text)) };
}

/** PostGIS prints extended WKB in hex, with the SRID after the type. */
function postgis(schema: Schema, more: object): Codec {
  const toJson = (text: string): string => {
    const bytes = Buffer.from(text, 'hex');
    const read = (at: number): number => (bytes[0] ? bytes.readInt32LE(at) : bytes.readInt32BE(at));
    return JSON.stringify({ wkb: bytes.toString('base64'), srid: read(1) & EWKB_HAS_SRID ? read(5) : null, ...more });
  };
  return { schema, zero: '010700000000000000', write: textWriter(toJson) };
}

export const POSTGRES_SHAPES: ReadonlyMap<string, Codec> = new Map([
  ['point', native(POINT, '0,0', ([x, y]) => point(x, y))],
  [
    'line',
    native(LINE, '0,0,0', (all) => `{${all.map((value, at) => `"${'abc'[at]}":${javaFloat(value)}`).join(',')}}`),
  ],
  ['circle', native(CIRCLE, '0,0,0', ([x, y, size = 0]) => `{"center":${point(x, y)},"radius":${javaFloat(size)}}`)],
  ['lseg', native(GEOMETRY, '0,0,0,0', (all) => line(all, { type: 'lseg' }))],
  ['path', native(GEOMETRY, '0,0', (all, text) => line(all, { type: 'path', closed: `${text.startsWith('(')}` }))],
  ['polygon', native(GEOMETRY, '0,0', (all) => ring(all, 'polygon'))],
  ['box', native(GEOMETRY, '0,0,0,0', ([x = 0, y = 0, u = 0, v = 0]) => ring([x, y, x, v, u, v, u, y, x, y], 'box'))],
  ['geometry', postgis(GEOMETRY, { extensions: null })],
  ['geography', postgis(GEOGRAPHY, {})],
]);

/** MySQL stores the SRID, then WKB. */
export function binlogShape(isPoint: boolean): Codec {
  const toJson = (text: string): string => {
    const bytes = Buffer.from(text.slice(2), 'hex');
    const srid = bytes.readInt32LE(0) || null;
    if (isPoint) return point(bytes.readDoubleLE(9), bytes.readDoubleLE(17), srid);
    return JSON.stringify({ wkb: bytes.toString('base64', 4), srid, extensions: null });
  };
  return { schema: isPoint ? POINT : GEOMETRY, zero: `\\x${'0'.repeat(50)}`, write: textWriter(toJson) };
}
