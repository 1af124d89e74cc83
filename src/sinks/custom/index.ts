import { join } from 'node:path';
import type { FlowContext } from '../../change/context.ts';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { Sink } from '../../change/sink.ts';
import { fileStore } from './file-store.ts';
import type { Options } from './options.ts';
import { rowChange } from './row-change.ts';

const EPOCHS = 'epoch/';

export function createSink(options: Options, context: FlowContext): Sink {
  const { checkpoint } = options;
  const store =
    typeof checkpoint === 'string' ? fileStore(join(checkpoint, context.name, context.sinkName)) : checkpoint;
  /** A call from an earlier claim may still be running, and must not be overtaken. */
  let lastCall: Promise<unknown> = Promise.resolve();

  return {
    holds: 'events',
    unsent: 'reread',
    acceptsKeyless: true,
    needsVisible: false,
    store,
    async claim(lanes) {
      const earlier = [...(await store.read(EPOCHS)).values()].map(Number);
      const epoch = String(Math.max(0, ...earlier) + 1);
      await store.write(Object.fromEntries(lanes.map((lane) => [EPOCHS + lane, epoch])));
      const assertOwner = async (): Promise<void> => {
        const epochs = await store.read(EPOCHS);
        if (lanes.every((lane) => epochs.get(EPOCHS + lane) === epoch)) return;
        throw new TailraceError('fenced', `Another process has taken over sink ${context.sinkName}.`);
      };
      return {
        atomic: false,
        concurrency: 1,
        prepare: async () => ({ identity: '', empty: earlier.length === 0, truncates: true }),
        async write(changes) {
          await lastCall;
          await assertOwner();
          const call = (async () => options.write(changes.map(rowChange)))();
          lastCall = call.catch(() => {});
          await call.catch((cause: unknown) => {
            if (cause instanceof TailraceError) throw cause;
            throw new TailraceError('rejected', `Sink ${context.sinkName} threw: ${messageOf(cause)}`, { cause });
          });
        },
        async save(records) {
          await assertOwner();
          await store.write(records);
        },
        release: async () => {},
      };
    },
    close: async () => {},
  };
}
