import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';

/**
 * Runs a shell script once this process has ended, even by SIGKILL, which no exit handler sees.
 * The script finds `args` in `$1`, `$2`, and so on. Returns the function that calls it off.
 */
export function afterExit(script: string, ...args: string[]): () => void {
  // The kernel closes our end of the pipe when we die, and that ends the `read`.
  const watcher = spawn('sh', ['-c', `read _; ${script}`, 'sh', ...args], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watcher.unref();
  (watcher.stdin as Socket).unref();
  return () => void watcher.kill('SIGKILL');
}
