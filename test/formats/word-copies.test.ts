import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ByteWriter } from '../../src/formats/byte-writer.ts';
import { JsonScanner } from '../../src/formats/json/scanner.ts';
import { writeCell } from '../../src/formats/tab-separated-cell.ts';

// Both copy a word at a time, so what matters is where in a word, and how near the buffer's end, each byte falls.
const text = fc.string({
  unit: fc.constantFrom(...'abcdefg"\\\t\n\r\0\x0b\x0e]é'.split(''), '🦆'),
  maxLength: 40,
  size: 'max',
});
const SEED = { seed: 12, numRuns: 2000 };
const ESCAPES: Record<string, string> = { '\0': '\\x00', '\t': '\\t', '\n': '\\n', '\r': '\\r', '\\': '\\\\' };

test('a cell is escaped wherever it lies in its buffer', () => {
  const escapes = fc.property(text, text, text, (before, cell, after) => {
    const [out, start] = [new ByteWriter(0), Buffer.byteLength(before)];
    writeCell(out, Buffer.from(before + cell + after), start, start + Buffer.byteLength(cell));
    expect(out.contents().toString()).toBe(cell.replaceAll(/./gs, (unit) => ESCAPES[unit] ?? unit));
  });
  fc.assert(escapes, SEED);
});

test('a JSON string is copied up to its closing quote, and not without one', () => {
  const copies = fc.property(text, text, (cell, after) => {
    const [out, json] = [new ByteWriter(0), JSON.stringify(cell)];
    const scanner = new JsonScanner(Buffer.from(json + after));
    scanner.copyString(out);
    expect([out.contents().toString(), scanner.at]).toEqual([cell, Buffer.byteLength(json)]);
    expect(() => new JsonScanner(Buffer.from(json.slice(0, -1))).copyString(out)).toThrow('a closing quote');
  });
  fc.assert(copies, SEED);
});
