// A sink of one's own that appends each batch to a file: custom-sink.js DIST run|wait|backfill
import { appendFileSync, readFileSync } from 'node:fs';

const [dist, command] = process.argv.slice(2);
const { tailrace } = await import(`${dist}/index.js`);
const { log } = await import(`${dist}/cli/log.js`);

// A kill can tear a line, so each starts with a line break too.
const write = (batch) =>
  appendFileSync(
    'changes',
    `\n${JSON.stringify(batch, (_, value) => (typeof value === 'bigint' ? `${value}` : value))}\n`,
  );

const config = JSON.parse(readFileSync('tailrace.yaml', 'utf8'));
const app = tailrace({ ...config, sinks: { custom: { ...config.sinks.custom, write } } }, { log });
await (command === 'run' ? app.run() : app[command]('custom')).catch((error) => {
  log.error({}, `${error.message} ${error.remedy}`);
  process.exitCode = 1;
});
