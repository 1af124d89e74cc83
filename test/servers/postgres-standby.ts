import { join } from 'node:path';
import { freePort } from '../../src/app/demo/free-port.ts';
import { runProgram } from '../../src/app/demo/install.ts';
import type { ThrowawayPostgres } from '../../src/app/demo/throwaway-postgres.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';

/** A streaming standby on the physical slot `standby`. It copies the primary's failover slots, so it needs 17 or newer. */
export async function startStandby({ bin, url: primaryUrl }: ThrowawayPostgres) {
  const port = await freePort();
  const server = new ThrowawayServer('standby');
  const flags = ['--write-recovery-conf', '--create-slot', '--slot=standby', '--checkpoint=fast', '--no-sync'];
  await server.run(join(bin, 'pg_basebackup'), [`--dbname=${primaryUrl}`, '--pgdata=data', ...flags]);
  await server.start({
    program: join(bin, 'postgres'),
    args: ['-D', 'data', '-p', String(port), '-c', 'hot_standby_feedback=on', '-c', 'sync_replication_slots=on'],
    probe: () => runProgram(join(bin, 'pg_isready'), ['--host=127.0.0.1', `--port=${port}`, '--username=postgres']),
    signals: { stop: 'SIGINT', kill: 'SIGQUIT' },
  });
  return Object.assign(server, { url: Object.assign(new URL(primaryUrl), { port }).href, port });
}
