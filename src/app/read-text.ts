import { readFile } from 'node:fs/promises';
import { messageOf, TailraceError } from '../change/error.ts';

/** A file that the user named. `ifUnreadable` is the remedy where it cannot be opened. */
export async function readText(path: string, ifUnreadable?: string): Promise<string> {
  const bytes = await readFile(path).catch((cause: unknown) => {
    throw new TailraceError('config', `Cannot read ${path}: ${messageOf(cause)}`, { remedy: ifUnreadable });
  });
  try {
    // The YAML parser takes no lone CR for a line end.
    return new TextDecoder('utf8', { fatal: true }).decode(bytes).replaceAll(/\r(?!\n)/g, '\n');
  } catch {
    throw new TailraceError('config', `${path} is not in UTF-8.`, { remedy: 'Save it as UTF-8.' });
  }
}
