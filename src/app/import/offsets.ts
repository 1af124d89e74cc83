import { parse } from 'yaml';
import { z } from 'zod';
import { TailraceError } from '../../change/error.ts';
import { readText } from '../read-text.ts';

const offset = z
  .object({
    lsn_commit: z.string().regex(/^\d+$/),
    gtids: z.string(),
    snapshot: z.string(),
    snapshot_completed: z.string(),
    incremental_snapshot_collections: z.string(),
  })
  .partial();
const reply = z.object({ offsets: z.array(z.object({ partition: z.object({ server: z.string() }), offset })) });

export type Offset = z.output<typeof offset>;

/** Reads the reply to Connect's `GET /connectors/NAME/offsets`. */
export async function readOffset(path: string, topicPrefix: string): Promise<Offset> {
  const text = await readText(path);
  let found: Offset | undefined;
  try {
    // As text, since an LSN may not fit a number.
    const { offsets } = reply.parse(parse(text, { schema: 'failsafe', logLevel: 'error' }));
    found = offsets.find(({ partition }) => partition.server === topicPrefix)?.offset;
  } catch {
    // Whatever is wrong with it, the remedy is the same.
  }
  if (!found) {
    throw new TailraceError('config', `${path} holds no offset for the topic prefix ${topicPrefix}.`, {
      remedy: "Stop the connector, then save the reply to Connect's GET /connectors/NAME/offsets.",
    });
  }
  const isCopying = (found.snapshot ?? 'false') !== 'false' && found.snapshot_completed !== 'true';
  if (isCopying || found.incremental_snapshot_collections) {
    throw new TailraceError('config', 'The connector was stopped in a snapshot, so its topics lack some rows.', {
      remedy: 'Resume it until it has streamed a change, then stop it and save its offsets again. Or pass --fresh.',
    });
  }
  return found;
}
