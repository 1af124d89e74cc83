import { readdir, readFile } from 'node:fs/promises';
import type { Reply, Routes } from './routes.ts';
import { STYLES } from './styles.ts';

const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tailrace</title>
<link rel="icon" href="icon.svg">
<link rel="stylesheet" href="console.css">
<script type="module" src="console/page/main.js"></script>
<body><noscript>The console needs JavaScript. "tailrace status" shows the same.</noscript></body>
</html>`;

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">
<rect width="32" height="32" rx="8" fill="#0e8fa8"/>
<path d="M6 11q3.3-4 6.7 0t6.6 0 6.7 0M6 17q3.3-4 6.7 0t6.6 0 6.7 0M6 23q3.3-4 6.7 0t6.6 0"
  fill="none" stroke="#fff" stroke-width="2.2" stroke-linecap="round"/></svg>`;

/** The page imports these as they were compiled, so their paths on the server are those under `dist`. */
const SHARED_MODULES = ['app/format-bytes.js', 'app/format-seconds.js'];

export async function loadAssets(): Promise<Routes> {
  const dist = new URL('../', import.meta.url);
  const own = (await readdir(new URL('console/page/', dist))).filter((file) => file.endsWith('.js'));
  const files: Record<string, Reply> = {
    '': { type: 'text/html; charset=utf-8', body: PAGE },
    'console.css': { type: 'text/css; charset=utf-8', body: STYLES },
    'icon.svg': { type: 'image/svg+xml', body: ICON },
  };
  for (const path of [...own.map((file) => `console/page/${file}`), ...SHARED_MODULES]) {
    files[path] = { type: 'text/javascript; charset=utf-8', body: await readFile(new URL(path, dist), 'utf8') };
  }
  return Object.fromEntries(Object.entries(files).map(([path, reply]) => [`GET /${path}`, () => reply]));
}
