import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

export const ROOT = resolve(import.meta.dirname, '../..');
export const PAGES = [
  'README.md',
  'examples/shop/README.md',
  ...readdirSync(join(ROOT, 'docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
];

/** A page's fenced examples. `languages` is a regular expression. */
export const blocks = (page: string, languages: string) =>
  Array.from(
    readFileSync(join(ROOT, page), 'utf8').matchAll(new RegExp(`^\`\`\`(?:${languages})\n(.*?)^\`\`\``, 'gms')),
    (match) => match[1]!,
  );

export const pagesWith = (languages: string) => PAGES.filter((page) => blocks(page, languages).length > 0);
