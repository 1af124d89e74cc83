import { execSync } from 'node:child_process';

/** Vitest's global set-up: the tests run the built command, so it must be fresh. */
export function setup() {
  execSync('node_modules/.bin/tsc --noCheck && node scripts/bundle.js', { stdio: 'inherit' });
}
