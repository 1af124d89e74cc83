import type { Document } from 'yaml';
import { TailraceError } from '../change/error.ts';

export function yamlData(document: Document, file: string): unknown {
  try {
    return document.toJS() ?? {};
  } catch {
    // The error names the alias, which may be a password that lacks its quotes.
    throw new TailraceError('config', `${file} has a YAML alias that cannot be resolved.`, {
      remedy: 'Put a value that starts with * in quotes.',
    });
  }
}
