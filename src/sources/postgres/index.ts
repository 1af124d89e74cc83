import type { FlowContext } from '../../change/context.ts';
import { isTransient, TailraceError } from '../../change/error.ts';
import type { Source } from '../../change/source.ts';
import { PostgresSession } from '../../clients/postgres-session.ts';
import { writeMarker } from './markers.ts';
import type { Options } from './options.ts';
import { reached, toPositions } from './position.ts';
import { dropPublication } from './publication.ts';
import { PostgresReader } from './reader.ts';
import { defaultName, dropSlot, readSlot } from './slot.ts';
import { PostgresViews } from './views.ts';

export { setupSql } from './setup-sql.ts';

/** Our markers need no standby, and changing a publication must not queue behind a long lock. */
const SETTINGS = `SET synchronous_commit = local; SET lock_timeout = '5s'; SET jit = off`;

export function createSource(options: Options, context: FlowContext): Source {
  const session = new PostgresSession(options.url, SETTINGS);
  const { query } = session;
  const slot = options.slot ?? defaultName(context);
  const passedOver = new Set<string>();
  return {
    async lock(signal) {
      const reader = new PostgresReader(session, options, context, passedOver);
      try {
        await reader.lock(signal);
        return reader;
      } catch (error) {
        await reader.release(!isTransient(error));
        throw error;
      }
    },
    isLocked: async () => ((await readSlot(query, slot))?.activePid ?? null) !== null,
    retainedBytes: async () => (await readSlot(query, slot))?.retained,
    async mark(saved = {}) {
      const mark = toPositions({ lsn: (await writeMarker(query, 'mark')).lsn });
      if (!reached(saved, mark)) return mark;
      throw new TailraceError('unavailable', "The checkpoint is ahead of the server's log, as after a restore.");
    },
    reached,
    views: () => new PostgresViews(options.url, query, context.selection),
    async teardown() {
      const publication = defaultName(context);
      if (options.slot !== undefined && (await readSlot(query, slot))) {
        const drop = `SELECT pg_drop_replication_slot('${slot}');`;
        context.log.warn(
          {},
          `Slot ${slot} was named in the config, so it stays and keeps WAL. To remove it, run: ${drop}`,
        );
      }
      return [
        ...(options.slot === undefined && (await dropSlot(query, slot)) ? [`slot ${slot}`] : []),
        ...((await dropPublication(query, publication)) ? [`publication ${publication}`] : []),
      ];
    },
    close: async () => session.close(),
  };
}
