// Node takes longer to find and link hundreds of small modules than to run them, so two parts of the build are bundled.
import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'rolldown';

const KAFKA = 'dist/clients/kafka/library.js';
const { bin, dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
/** These parse the config at every start. The other dependencies stay outside, where users can update them. */
const INSIDE = ['yaml', 'zod'];
const outside = Object.keys(dependencies).filter((name) => !INSIDE.includes(name));

/** To import CommonJS, Node scans its source for the names of its exports. To require it, Node need not. */
const requireOutside = {
  name: 'require-outside',
  resolveId(id, _, { kind }) {
    if (!outside.some((name) => `${id}/`.startsWith(`${name}/`))) return null;
    return kind === 'require-call' ? { id, external: true } : `\0outside:${id}`;
  },
  load: (id) => (id.startsWith('\0outside:') ? `module.exports = require('${id.split(':')[1]}')` : null),
};

/** The lower layers of @platformatic/kafka, in place of the compiled file that loads them one by one. */
const exported = Object.keys(await import(`../${KAFKA}`)).join();
const replacements = {
  name: 'replacements',
  load(id) {
    if (id.endsWith(join(KAFKA))) return `export { ${exported} } from '@platformatic/kafka'`;
    // The validator of the clients' options is set up by a module that the connection needs too.
    return /ajv[\\/]dist[\\/]2020\.js$/.test(id) ? 'export class Ajv2020 { addKeyword() {} }' : null;
  },
};
const kafka = await bundle({
  input: KAFKA,
  output: { file: KAFKA, codeSplitting: false },
  plugins: [replacements],
  resolve: { alias: { '@platformatic/wasm-utils': '@platformatic/wasm-utils/bundled' } },
  treeshake: { moduleSideEffects: false },
});

/** The command. Each `import()` still loads only what it needs. */
const command = await bundle({ input: { tailrace: 'dist/cli/main.js' }, output: { dir: 'dist/bin', cleanDir: true } });
chmodSync(bin.tailrace, 0o755);

const packages = [...kafka, ...command].flatMap((id) => /^.*node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+/.exec(id) ?? []);
writeFileSync('dist/LICENSES.txt', [...new Set(packages)].flatMap(licenceOf).join('\n\n'));

/** Returns the modules that went in. */
async function bundle({ plugins = [], ...options }) {
  const { output } = await build({ platform: 'node', plugins: [...plugins, requireOutside], ...options });
  return output.flatMap(({ moduleIds }) => moduleIds);
}

function licenceOf(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file), 'utf8'))];
}
