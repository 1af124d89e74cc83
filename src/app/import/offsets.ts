import { parseDocument } from 'yaml';
import * as z from 'zod';
import { TailraceError } from '../../change/error.ts';
import { readText } from '../read-text.ts';
import { yamlData } from '../yaml-data.ts';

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
  const fault = (what: string): TailraceError =>
    new TailraceError('config', `${path} ${what}.`, {
      remedy: "Stop the connector, then save the reply to Connect's GET /connectors/NAME/offsets.",
    });
  // As text, since an LSN may not fit a number.
  const document = parseDocument(await readText(path), { schema: 'failsafe' });
  if (document.errors[0]) throw fault(`is not valid JSON, at line ${document.errors[0].linePos?.[0].line}`);
  const { data, error } = reply.safeParse(yamlData(document, path));
  if (error)
    throw fault(`is no list of offsets: ${error.issues[0]!.path.join('.') || 'offsets'} is missing or malformed`);
  const found = data.offsets.find(({ partition }) => partition.server === topicPrefix)?.offset;
  if (!found) throw fault(`holds no offset for the topic prefix ${topicPrefix}`);
  const isCopying = (found.snapshot ?? 'false') !== 'false' && found.snapshot_completed !== 'true';
  if (isCopying || found.incremental_snapshot_collections) {
    throw new TailraceError('config', 'The connector was stopped in a snapshot, so its topics lack some rows.', {
      remedy: 'Resume it until it has streamed a change, then stop it and save its offsets again. Or pass --fresh.',
    });
  }
  return found;
}
