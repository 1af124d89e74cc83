import { randomBytes } from 'node:crypto';
import { hasCode, TailraceError } from '../change/error.ts';
import type { Logger } from '../change/logger.ts';
import { Flow } from '../pipeline/flow.ts';
import { createSink } from '../sinks/stdout/index.ts';
import { checkConfig } from './check-config.ts';
import { closeFlow, contextOf } from './flows.ts';
import { loadSource } from './sources.ts';

const LOOKUP_BYTES = 1024 * 1024;

/** Prints live changes until `signal` aborts or the output is closed, and leaves nothing behind. */
export async function tail(
  wanted: { url: string; tables: string[]; publication?: string | undefined },
  signal: AbortSignal,
  log: Logger,
): Promise<void> {
  const { url, tables, publication } = wanted;
  const source = { url, publication, ...(tables.length > 0 && { tables }) };
  const config = checkConfig({ name: 'tail', source }, () => 'tail');
  const context = { ...contextOf(config, randomBytes(4).toString('hex'), undefined, log), log };
  const { createSource } = await loadSource(url);
  const flow = new Flow({
    name: 'tail',
    source: createSource({ ...config.source, temporary: true, lenient: tables.length === 0 }, context),
    sink: createSink(process.stdout),
    log,
    copy: 'never',
    chunkBytes: LOOKUP_BYTES,
  });
  try {
    await flow.run(signal);
  } catch (error) {
    if (hasCode(error, 'gap'))
      throw new TailraceError('gap', 'The connection was lost, and with it the changes since.');
    if (!hasCode(error, 'rejected')) throw error;
  } finally {
    await closeFlow(flow);
  }
}
