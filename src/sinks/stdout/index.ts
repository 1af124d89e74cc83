import type { Writable } from 'node:stream';
import { promisify } from 'node:util';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { CheckpointStore, Sink } from '../../change/sink.ts';
import { ByteWriter } from '../../formats/byte-writer.ts';
import { writeJsonLine, writeReadableLine } from './lines.ts';

/** Prints changes. Its checkpoint lasts as long as the process. */
export function createSink(output: Writable & { isTTY?: boolean }): Sink {
  const store = memoryStore();
  const out = new ByteWriter();
  const writeLine = output.isTTY ? writeReadableLine : writeJsonLine;
  const print = promisify<Buffer, void>((bytes, done) => output.write(bytes, (error) => done(error)));
  return {
    holds: 'events',
    unsent: 'reread',
    acceptsKeyless: true,
    needsVisible: false,
    store,
    claim: async () => ({
      atomic: false,
      concurrency: 1,
      prepare: async () => ({ identity: '', empty: true, truncates: true }),
      async write(changes) {
        out.clear();
        for (const change of changes) writeLine(out, change);
        await print(out.contents()).catch((cause: unknown) => {
          throw new TailraceError('rejected', `The output is closed: ${messageOf(cause)}`, { cause });
        });
      },
      save: (records) => store.write(records),
      release: async () => {},
    }),
    close: async () => {},
  };
}

function memoryStore(): CheckpointStore {
  const texts = new Map<string, string>();
  return {
    read: async (prefix) => new Map([...texts].filter(([name]) => name.startsWith(prefix))),
    async write(records) {
      for (const [name, text] of Object.entries(records)) {
        if (text === null) texts.delete(name);
        else texts.set(name, text);
      }
    },
  };
}
