import { randomBytes } from 'node:crypto';
import { crc32c } from '@node-rs/crc32';
import fc from 'fast-check';
import { compressFrameSync, decompressFrameSync } from 'lz4-napi';
import { expect, test } from 'vitest';
import { copyTransaction, stateChange } from '../../src/change/change.ts';
import { Row } from '../../src/change/row.ts';
import type { ColumnType, Table } from '../../src/change/table.ts';
import { BatchWriter, stamp } from '../../src/clients/kafka/batch-writer.ts';
import { lz4Blocks, lz4Frame, readLz4Frame } from '../../src/clients/kafka/lz4.ts';
import { splitBatches } from '../../src/clients/kafka/batch-reader.ts';
import { unpack } from '../../src/clients/kafka/fetch.ts';
import type { KafkaRecord } from '../../src/clients/kafka/record.ts';
import { avroDecoder } from '../../src/formats/avro/decoder.ts';
import { avroSerializer } from '../../src/formats/avro/serializer.ts';
import { ByteWriter } from '../../src/formats/byte-writer.ts';
import { column, items } from '../sinks/contract-fencing.ts';
import { postgresDatabase } from '../support/index.ts';

const SEED = { seed: 20_270_102, numRuns: 300 };
const IDS = { key: 1, value: 2 };

const db = await postgresDatabase();
await db.sql(`set timezone = 'UTC'`);
const digits = (count: number) => fc.bigInt(1n - 10n ** BigInt(count), 10n ** BigInt(count) - 1n);
const instant = (type: string) =>
  fc
    .tuple(fc.integer({ min: -800_000, max: 3_000_000 }), fc.nat(86_399), fc.constantFrom(0, 1, 500_000, 999_999))
    .map(
      ([days, seconds, micros]) =>
        `(${type} '1970-01-01' + interval '${days} days ${seconds} seconds ${micros} microseconds')`,
    );

/** Each column's values are SQL, so that PostgreSQL says what their text is. */
const COLUMNS: [string, ColumnType, fc.Arbitrary<unknown>][] = [
  ['bigint', { kind: 'integer', bits: 64 }, fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), digits(16), digits(3))],
  ['numeric(20,0)', { kind: 'integer', bits: 64, unsigned: true }, fc.bigInt(0n, 2n ** 64n - 1n)],
  [
    'numeric(30,4)',
    { kind: 'decimal', precision: 30, scale: 4 },
    fc.oneof(digits(30), digits(13), digits(5)).map((n) => `${n}e-4`),
  ],
  ['real', { kind: 'float', bits: 32 }, fc.float().map((value) => `'${value}'`)],
  ['float8', { kind: 'float', bits: 64 }, fc.double().map((value) => `'${value}'`)],
  ['date', { kind: 'date' }, instant('timestamp')],
  ['time', { kind: 'time' }, instant('timestamp')],
  ['timestamp', { kind: 'timestamp' }, instant('timestamp')],
  ['timestamptz', { kind: 'timestamptz' }, instant('timestamptz')],
  [
    'text[]',
    { kind: 'array', element: { kind: 'text' }, delimiter: ',' },
    fc
      .array(fc.option(fc.string({ unit: fc.constantFrom(...'a ,"\\{}é'.split('')) })), { maxLength: 4 })
      .map((texts) => `array[${texts.map((text) => (text === null ? 'null' : `$$${text}$$`)).join()}]`),
  ],
];
const table: Table = { ...items, columns: COLUMNS.map(([name, type]) => column(name, type, name)) };
const samples = fc.sample(fc.tuple(...COLUMNS.map(([, , values]) => values)), SEED);
const selects = samples.map(
  (values) => `(${values.map((value, at) => `(${String(value)})::${COLUMNS[at]![0]}`).join()})`,
);
const rows = (await db.sql(`values ${selects.join()}`)).map((row) => Object.values(row));

function avroOf(cells: (string | null)[], layout = table) {
  const [out, after] = [new ByteWriter(), Row.of(cells)];
  const change = stateChange('read', layout, after, copyTransaction(), 0);
  avroSerializer('shop', layout, IDS).value(out, { op: 'r', before: undefined, after, change, now: 0 });
  return out.contents();
}

const textsOf = (row: Row) => Array.from({ length: row.width }, (_, at) => row.text(at));

test('Avro gives back each value as PostgreSQL prints it', () => {
  const decoder = avroDecoder(table, IDS);
  expect(rows.map((cells) => textsOf(decoder.value(avroOf(cells)).after!))).toEqual(rows);
});

test.each(['0000-00-00', '2024-02-30', '2024-00-01', '0000-01-01'])("Avro gives back MySQL's date %s", (date) => {
  const layout: Table = { ...items, columns: [column('day', { kind: 'date' }, 'date')] };
  expect(
    avroDecoder(layout, IDS)
      .value(avroOf([date], layout))
      .after!.text(0),
  ).toBe(date);
});

const damage = fc.tuple(
  fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 }),
  fc.option(fc.nat(), { freq: 2 }),
);

/** Returns how many of the damaged copies were refused. Any other failure than `undecodable` fails the test. */
function fuzz(originals: Buffer[], from: number, decode: (bytes: Buffer) => unknown) {
  let refused = 0;
  fc.assert(
    fc.property(fc.constantFrom(...originals), damage, (original, [edits, cut]) => {
      const bytes = Buffer.from(original);
      for (const [at, byte] of edits) bytes[from + (at % (bytes.length - from))] = byte;
      try {
        decode(bytes.subarray(0, cut === null ? undefined : from + (cut % (bytes.length - from))));
      } catch (error) {
        expect(error).toMatchObject({ code: 'undecodable' });
        refused++;
      }
    }),
    { ...SEED, numRuns: 3000 },
  );
  return refused;
}

test('damaged Avro is refused as undecodable, if at all', () => {
  const decoder = avroDecoder(table, IDS);
  expect(
    fuzz(
      rows.map((cells) => avroOf(cells)),
      0,
      (bytes) => decoder.value(bytes),
    ),
  ).toBeGreaterThan(1000);
});

function batchOf(values: Uint8Array[]) {
  const writer = new BatchWriter();
  for (const value of values) {
    writer.begin(undefined, true, 0).copy(value);
    writer.end();
  }
  const batch = writer.seal();
  stamp(batch, { producerId: 1n, producerEpoch: 0 }, 0, false);
  return batch;
}

function recordsIn(fetched: Buffer) {
  const records: KafkaRecord[] = [];
  for (const batch of splitBatches(fetched, [])) unpack(batch, { topic: 't', partition: 0, offset: 0 }, records);
  return records.map(({ key, value, headers }) => ({ key, value, headers }));
}

test('lz4 frames are read whether their blocks are small, large or stored', () => {
  const plain = Buffer.concat([Buffer.alloc(100_000, 'abc'), randomBytes(150_000), Buffer.alloc(9, 'x')]);
  expect(readLz4Frame(Buffer.concat(lz4Frame(lz4Blocks(plain)))).equals(plain)).toBe(true);
  expect(decompressFrameSync(Buffer.concat(lz4Frame(lz4Blocks(plain)))).equals(plain)).toBe(true);
  expect(readLz4Frame(compressFrameSync(plain)).equals(plain)).toBe(true);
});

test('a damaged record batch is refused as undecodable, if at all, and sound ones are read after it', () => {
  const values = Array.from({ length: 100 }, (_, at) => Buffer.from(`value ${at} `.repeat(at)));
  const refused = fuzz([batchOf(values.slice(0, 9)), batchOf(values)], 61, (bytes) => {
    // With a right length and checksum, the damage reaches the decoder.
    bytes.writeInt32BE(bytes.length - 12, 8);
    bytes.writeUInt32BE(crc32c(bytes.subarray(21)), 17);
    return recordsIn(bytes);
  });
  expect(refused).toBeGreaterThan(1000);
  expect(recordsIn(batchOf(values)).map(({ value }) => value)).toEqual(values);
});
