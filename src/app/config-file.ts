import { isMap, isNode, LineCounter, parseDocument, visit, type Document } from 'yaml';
import { TailraceError } from '../change/error.ts';
import { checkConfig } from './check-config.ts';
import type { CheckedConfig } from './config.ts';
import { readText } from './read-text.ts';
import { yamlData } from './yaml-data.ts';

/**
 * Reads YAML or JSON. `${NAME}` in a value reads the environment, and `$${` stands for `${` itself. Without quotes, a
 * variable may give a whole number or a boolean.
 */
export async function readConfig(file: string): Promise<CheckedConfig> {
  const text = await readText(file, 'Name the config with -c FILE, or write one with "tailrace init URL".');
  const lineCounter = new LineCounter();
  const at = (offset = 0): string => `${file}:${lineCounter.linePos(offset).line}`;
  // Pretty errors quote the file, passwords and all.
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const [error] = document.errors;
  if (error) {
    throw new TailraceError(
      'config',
      `${at(error.pos[0])}: this is not valid YAML (${error.code.toLowerCase().replaceAll('_', ' ')}).`,
      {
        remedy: 'Indent with spaces, and put values with ${…}, * or : in quotes.',
      },
    );
  }

  visit(document, {
    Scalar(role, scalar) {
      if (role === 'key' || typeof scalar.value !== 'string') return;
      const isBareVariable = scalar.type === 'PLAIN' && /^\$\{\w+\}$/.test(scalar.value);
      const filled = fillIn(scalar.value, at(scalar.range?.[0]));
      scalar.value = isBareVariable && /^(0|[1-9]\d{0,14}|true|false)$/.test(filled) ? JSON.parse(filled) : filled;
    },
  });
  return checkConfig(yamlData(document, file), (path) => at(offsetOf(document, path)));
}

function fillIn(text: string, place: string): string {
  return text.replaceAll(/\$\$\{|\$\{(\w+)(\}|:?[-?])/g, (_, name: string | undefined, end: string) => {
    if (name === undefined) return '${';
    const value = process.env[name];
    if (end !== '}') {
      throw new TailraceError('config', `${place}: \${${name}${end}…} is a shell's syntax.`, {
        remedy: `Write \${${name}}, and set that variable.`,
      });
    }
    if (value !== undefined) return value;
    throw new TailraceError('config', `${place}: the environment variable ${name} is not set.`);
  });
}

/** Where a setting's key stands or, if it is missing, that of the nearest setting around it. */
function offsetOf(document: Document, path: readonly PropertyKey[]): number | undefined {
  if (path.length === 0) return undefined;
  const parent = document.getIn(path.slice(0, -1), true);
  const node = isMap(parent)
    ? parent.items.find(({ key }) => String(key) === path.at(-1))?.key
    : document.getIn(path, true);
  return isNode(node) ? node.range?.[0] : offsetOf(document, path.slice(0, -1));
}
