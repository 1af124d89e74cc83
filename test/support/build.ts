import { spawnSync } from 'node:child_process';

/** Vitest's global set-up: the tests run the built command, so it must be fresh. */
export function setup() {
  const { status } = spawnSync('node_modules/.bin/tsc', ['--noCheck'], { stdio: 'inherit' });
  if (status !== 0) throw new Error('The build failed.');
}
