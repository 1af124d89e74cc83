// Replaces the compiled clients/kafka/library.js with one file that holds just what it takes from @platformatic/kafka.
// Even that library's lower layers are some two hundred modules, and would take a third of a run's start-up.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

const OUTPUT = 'dist/clients/kafka/library.js';

const leaveOutClients = {
  name: 'leave-out-clients',
  setup(bundler) {
    // A module of the library goes in only if one of its exports is used.
    bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) =>
      /@platformatic[\\/]kafka/.test(resolveDir) ? { path: join(resolveDir, path), sideEffects: false } : undefined,
    );
    // The validator of the clients' options is set up by a module that the connection needs too.
    bundler.onLoad({ filter: /ajv[\\/]dist[\\/]2020\.js$/ }, () => ({
      contents: 'export class Ajv2020 { addKeyword() {} }',
    }));
  },
};

const names = Object.keys(await import(`../${OUTPUT}`));
const { metafile } = await build({
  stdin: { contents: `export { ${names.join()} } from '@platformatic/kafka'`, resolveDir: '.' },
  outfile: OUTPUT,
  bundle: true,
  platform: 'node',
  format: 'esm',
  metafile: true,
  plugins: [leaveOutClients],
  alias: { '@platformatic/wasm-utils': '@platformatic/wasm-utils/bundled' },
  external: ['@node-rs/crc32'],
  banner: {
    js: `import { createRequire as requireAt } from 'node:module';\nconst require = requireAt(import.meta.url);`,
  },
});

const inputs = Object.keys(metafile.outputs[OUTPUT].inputs);
const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
const licences = [...folders].map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file), 'utf8'))].join(
    '\n\n',
  );
});
writeFileSync(`${OUTPUT}.LICENSES.txt`, licences.join('\n\n'));
