import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

/**
 * A loopback port that nothing listens on. It lies below the range that the kernel gives to outgoing connections,
 * so none of them can take it while its server starts or restarts.
 */
export async function freePort(): Promise<number> {
  const port = randomInt(12_000, 32_000);
  const free = await new Promise<boolean>((resolve) => {
    const probe = createServer().once('error', () => resolve(false));
    probe.listen(port, '127.0.0.1', () => probe.close(() => resolve(true)));
  });
  return free ? port : freePort();
}
