// A user's program, which takes changes through a sink of its own or a loop. So that it can be read like `tailrace
// tail`, it prints an empty line for each row as it goes, and a sample of the rows when it is stopped.
import { changes, tailrace } from 'tailrace';

const { style, sample, copy, ...config } = JSON.parse(process.argv[2]);
const stop = new AbortController();
process.once('SIGTERM', () => stop.abort());
const log = { info: (_, message) => console.error(message), warn: console.error, error: console.error };

const kept = [];
let unreported = 0;
function take(change) {
  if (unreported++ === 0) setImmediate(report);
  if (Number(change.after.id) % sample === 0) kept.push(change);
}
function report() {
  process.stdout.write('\n'.repeat(unreported));
  unreported = 0;
}

if (style === 'loop') {
  for await (const change of changes({ ...config, copy, signal: stop.signal, log })) take(change);
} else {
  const sinks = { own: { type: 'custom', copy, write: (batch) => batch.forEach(take) } };
  await tailrace({ ...config, sinks }, { log }).run({ signal: stop.signal });
}
for (const { table, after } of kept) console.log(JSON.stringify({ table, after: { ...after, id: Number(after.id) } }));
