import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { CheckpointStore } from '../../change/sink.ts';

/** A file for each record. Each is replaced whole, and is on disk before `write` resolves. */
export function fileStore(folder: string): CheckpointStore {
  const fail = (cause: unknown): never => {
    throw new TailraceError('setup', `The checkpoint in ${folder} cannot be used: ${messageOf(cause)}`, {
      remedy: 'Make that folder writable, or set "checkpoint" to another.',
      cause,
    });
  };
  const ifAbsent = (error: NodeJS.ErrnoException): undefined => (error.code === 'ENOENT' ? undefined : fail(error));

  async function replace(name: string, text: string | null): Promise<void> {
    const path = join(folder, encodeURIComponent(name));
    if (text === null) return rm(path, { force: true });
    const draft = join(folder, `.${randomUUID()}`);
    await writeFile(draft, text, { flush: true, mode: 0o600 });
    await rename(draft, path);
  }

  return {
    async read(prefix) {
      const records = new Map<string, string>();
      for (const file of (await readdir(folder).catch(ifAbsent)) ?? []) {
        if (file.startsWith('.') || !file.startsWith(encodeURIComponent(prefix))) continue;
        const text = await readFile(join(folder, file), 'utf8').catch(ifAbsent);
        if (text !== undefined) records.set(decodeURIComponent(file), text);
      }
      return records;
    },
    async write(records) {
      try {
        await mkdir(folder, { recursive: true });
        for (const [name, text] of Object.entries(records)) await replace(name, text);
        const directory = await open(folder);
        await directory.sync().finally(() => directory.close());
      } catch (error) {
        fail(error);
      }
    },
  };
}
