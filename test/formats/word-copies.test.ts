import fc from 'fast-check';
import { expect, test } from 'vitest';
import { viewOf } from '../../src/change/data-view.ts';
import { ByteWriter } from '../../src/formats/byte-writer.ts';
import { JsonScanner } from '../../src/formats/json/scanner.ts';
import { writeString } from '../../src/formats/json/write-string.ts';
import { writeCell } from '../../src/formats/tab-separated-cell.ts';

// They copy a word at a time, so what matters is where in a word, and how near the buffer's end, each byte falls.
const text = fc.string({
  unit: fc.constantFrom(...'abcdefg"\\\t\n\r\0\x0b\x0e]é'.split(''), '🦆'),
  maxLength: 40,
  size: 'max',
});
const SEED = { seed: 12, numRuns: 2000 };
const ESCAPES: Record<string, string> = { '\0': '\\x00', '\t': '\\t', '\n': '\\n', '\r': '\\r', '\\': '\\\\' };

test.each([
  ['copied', (out, ...cell) => out.copy(...cell), (cell) => cell],
  ['escaped for COPY', writeCell, (cell) => cell.replaceAll(/./gs, (unit) => ESCAPES[unit] ?? unit)],
  [
    'escaped for JSON',
    writeString,
    (cell) => JSON.stringify(cell).replace(/u000[be]/g, (hex) => `u${hex.slice(1).toUpperCase()}`),
  ],
])('a cell is %s wherever it lies in its buffer', (_, write, spell) => {
  const writes = fc.property(text, text, text, fc.boolean(), (before, cell, after, isViewed) => {
    const [out, start, bytes] = [new ByteWriter(0), Buffer.byteLength(before), Buffer.from(before + cell + after)];
    if (isViewed) viewOf(bytes);
    write(out, bytes, start, start + Buffer.byteLength(cell));
    expect(out.contents().toString()).toBe(spell(cell));
  });
  fc.assert(writes, SEED);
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
