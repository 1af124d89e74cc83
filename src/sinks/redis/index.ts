import type { FlowContext } from '../../change/context.ts';
import type { Sink } from '../../change/sink.ts';
import { Checkpoint } from './checkpoint.ts';
import { CacheClaim } from './claim.ts';
import { Connection } from './connection.ts';
import { TABLES_IGNORED, type Options } from './options.ts';

export function createSink(options: Options, context: FlowContext): Sink {
  if (options.tables) context.log.warn({}, TABLES_IGNORED);
  let shared: Promise<Connection> | undefined;

  async function disconnect(): Promise<void> {
    const closing = shared;
    shared = undefined;
    (await closing?.catch(() => undefined))?.close();
  }

  // A lost connection fails one call before it is replaced. That is how an idle owner learns of a restart.
  async function withCheckpoint<Result>(use: (checkpoint: Checkpoint) => Promise<Result>): Promise<Result> {
    const opening = (shared ??= Connection.open(options));
    try {
      return await use(new Checkpoint(await opening, context));
    } catch (error) {
      if (shared === opening) await disconnect();
      throw error;
    }
  }

  return {
    holds: 'nothing',
    unsent: 'keep',
    acceptsKeyless: true,
    needsVisible: true,
    store: {
      read: (prefix) => withCheckpoint((checkpoint) => checkpoint.read(prefix)),
      write: (records) => withCheckpoint((checkpoint) => checkpoint.write(records)),
    },
    async claim(lanes) {
      const connection = await Connection.open(options);
      try {
        const checkpoint = new Checkpoint(connection, context);
        await checkpoint.own(lanes);
        return new CacheClaim(connection, checkpoint, options.keys, context.selection);
      } catch (error) {
        connection.close();
        throw error;
      }
    },
    close: disconnect,
  };
}
