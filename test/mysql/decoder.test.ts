// The decoder alone, on bytes that a real server sent.
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { TailraceError } from '../../src/change/error.ts';
import { Assembler } from '../../src/sources/mysql/binlog/assembler.ts';
import { EventType } from '../../src/sources/mysql/binlog/event.ts';
import { startOf } from '../../src/sources/mysql/binlog/group.ts';
import { isRowsEvent } from '../../src/sources/mysql/binlog/rows.ts';
import { Changes } from '../../src/sources/mysql/changes.ts';
import { Mappings } from '../../src/sources/mysql/mappings.ts';
import { Packets } from '../../src/sources/mysql/packets.ts';
import { Layouts } from '../../src/sources/mysql/schema/layouts.ts';
import { Scope } from '../../src/sources/mysql/schema/scope.ts';
import { survey } from '../../src/sources/mysql/schema/survey.ts';
import { Server } from '../../src/sources/mysql/server.ts';
import { Charsets } from '../../src/sources/mysql/values/charsets.ts';
import { cleanUp } from '../support/index.ts';
import { onBothServers } from './flavours.ts';
import { contextOf, follow, summary } from './follow.ts';
import { recordingProxy } from './recording-proxy.ts';
import { insertColumns, randomValues } from './sample-values.ts';

const SEED = 7;
const [TYPE, NEXT_OFFSET, BODY] = [4, 13, 19];

/** Frames events as the server does, each with a checksum that fits what it has become. */
const framed = (events: Buffer[]) =>
  Buffer.concat(
    events.flatMap((event) => {
      const header = Buffer.alloc(5);
      header.writeUIntLE(event.length + 1, 0, 3);
      const sealed = Buffer.from(event);
      sealed.writeUInt32LE(crc32(event.subarray(0, -4)), event.length - 4);
      return [header, sealed];
    }),
  );

onBothServers(({ database, isMysql }) => {
  let events: Buffer[];
  let expected: string[];
  let decode: (pieces: Buffer[]) => Promise<{ lines: string[]; starts: number[] }>;

  beforeAll(async () => {
    const columns = randomValues(isMysql).map(([type, values]): [string, string[]] => [
      type,
      fc.sample(values, { seed: SEED, numRuns: 3 }),
    ]);
    const { create, insert } = insertColumns('t', columns);
    const db = await database(`set sql_mode = 'ALLOW_INVALID_DATES'; ${create}`);
    const proxy = await recordingProxy(db.url);
    const reader = await follow(proxy.url);
    await db.sql(`${insert}; update t set id = 9 where id = 0;
      ${isMysql ? 'set binlog_transaction_compression = ON;' : ''} delete from t; truncate t`);
    const { lines, changes } = await reader.drain();
    expected = lines;
    events = proxy.eventsAround(changes.map(({ offset }) => Number(offset)));
    await reader.stop();

    const server = new Server(db.url);
    cleanUp(() => server.close());
    const [context, facts, charsets] = [contextOf(db.url), await server.facts(), new Charsets(server)];
    const scope = new Scope({ url: db.url }, context.selection, facts);
    const found = await survey(server, (table) => scope.includes(table), true);
    decode = async (pieces) => {
      const layouts = new Layouts(scope, context, facts.dialect);
      layouts.start(found, [], false);
      const mappings = new Mappings(server, layouts, charsets);
      const decoded = new Changes(layouts, mappings, charsets, false);
      const packets = new Packets();
      const assembler = new Assembler(packets);
      const starts = [];
      for (const piece of pieces) {
        packets.queue.push(piece);
        for (let group; (group = assembler.next());) {
          decoded.begin(group.transaction(), 0);
          starts.push(startOf(group.transaction()).offset);
          for (const event of group.events()) {
            if (isRowsEvent(event.type)) decoded.addRows(event);
            else if (event.type !== EventType.tableMap) await decoded.addStatement(event);
            else if (!mappings.knows(event)) (await mappings.read(event, ''))?.();
          }
        }
      }
      return { lines: decoded.take().map(summary), starts };
    };
  });

  test('input may be split at any byte', async () => {
    const bytes = framed(events);
    expect(expected).toHaveLength(8);
    expect((await decode(Array.from(bytes, (byte) => Buffer.of(byte)))).lines).toEqual(expected);
    const cuts = fc.array(fc.integer({ min: 1, max: bytes.length - 1 }), { maxLength: 40, size: 'max' });
    const property = fc.asyncProperty(cuts, async (offsets) => {
      const ends = [...new Set(offsets), bytes.length].sort((a, b) => a - b);
      const pieces = ends.map((end, at) => Buffer.from(bytes.subarray(ends[at - 1] ?? 0, end)));
      expect((await decode(pieces)).lines).toEqual(expected);
    });
    await fc.assert(property, { seed: SEED, numRuns: 50 });
  });

  test('a wrong checksum and an unknown event type stop it', async () => {
    for (let count = 3; count <= events.length; count++) {
      const damaged = framed(events);
      damaged[framed(events.slice(0, count)).length - 1]! ^= 1;
      await expect(decode([damaged])).rejects.toThrow(/checksum/);
    }
    const unknown = Buffer.from(events.find((event) => isRowsEvent(event[TYPE]!))!).fill(99, TYPE, TYPE + 1);
    await expect(decode([framed([...events, unknown])])).rejects.toThrow(/unknown type 99/);
  });

  test('offsets that wrap at 4 GiB, or that are zero in row events, lose no row and keep their order', async () => {
    const moved = events.map((event, at) => {
      const copy = Buffer.from(event);
      copy.writeUInt32LE(isRowsEvent(event[TYPE]!) ? 0 : (at * 2 ** 28) % 2 ** 32 || 1, NEXT_OFFSET);
      return copy;
    });
    const { lines, starts } = await decode([framed(moved)]);
    expect(lines).toEqual(expected);
    expect(starts).toEqual(starts.toSorted((a, b) => a - b));
  });

  test('damaged events give a clear error or bounded output, never a crash', async () => {
    const edit = fc.tuple(fc.nat(), fc.nat(), fc.oneof(fc.nat(255), fc.constantFrom(0, 0x7f, 0x80, 0xfb, 0xfe, 0xff)));
    let refusals = 0;
    const property = fc.asyncProperty(fc.array(fc.noBias(edit), { minLength: 1, maxLength: 4 }), async (edits) => {
      const damaged = events.map((event) => Buffer.from(event));
      for (const [which, at, byte] of edits) {
        const event = damaged[2 + (which % (damaged.length - 2))]!;
        event[BODY + (at % (event.length - BODY))] = byte;
      }
      try {
        expect((await decode([framed(damaged)])).lines.join().length).toBeLessThan(1 << 20);
      } catch (error) {
        if (!(error instanceof TailraceError)) throw error;
        refusals++;
      }
    });
    await fc.assert(property, { seed: SEED, numRuns: Number(process.env.FUZZ_RUNS ?? 400) });
    expect(refusals).toBeGreaterThan(20);
  });
});
