import { appendFileSync, chmodSync, cpSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { startNode, temporaryFolder } from '../support/index.ts';

function chaos(...args: string[]) {
  // A campaign that finds something leaves its log behind. The servers' user must be able to enter the folder.
  const TMPDIR = temporaryFolder();
  chmodSync(TMPDIR, 0o755);
  return startNode(['--import', 'tsx', 'chaos/main.ts', '--seed', '1', ...args], { env: { TMPDIR } }).exited;
}

/** A copy of the build in which `damage` gets each batch of streamed changes on its way to the sink. */
function brokenBuild(damage: string) {
  const folder = temporaryFolder();
  const dist = join(folder, 'dist');
  cpSync('dist', dist, { recursive: true });
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  appendFileSync(
    join(dist, 'pipeline/delivery.js'),
    `const { send } = Delivery.prototype;
    Delivery.prototype.send = function (changes, parcel) {
      send.call(this, changes.some(({ op }) => op === 'read') ? changes : ${damage}, parcel);
    };`,
  );
  return dist;
}

test('a short campaign finds nothing', async () => {
  const { code, stdout, stderr } = await chaos('--scenario', 'postgres:replica,cache,custom', '--faults', '10');
  expect(stdout, stdout + stderr).toMatch(/^\| All \| 10 \|.* 0 \|$/m);
  expect(code).toBe(0);
});

test.for([
  ['lost', `changes.filter(({ op }) => op !== 'delete')`],
  ['reordered', `changes.toReversed()`],
  [
    'wrong',
    `changes.map((change) => {
      const price = change.after?.start(3);
      if (price >= 0) change.after.bytes[price] = 0x37;
      return change;
    })`,
  ],
])('the checker fails a build whose changes arrive %s', async ([kind, damage]) => {
  const args = ['--scenario', 'postgres:custom', '--faults', '2', '--dist', brokenBuild(damage!)];
  const { code, stdout, stderr } = await chaos(...args);
  expect(stdout, stdout + stderr).toMatch(new RegExp(`^\\d+ ${kind} in custom$`, 'm'));
  expect(code).toBe(1);
});
