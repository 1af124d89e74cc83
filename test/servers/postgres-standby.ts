import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../src/app/demo/free-port.ts';
import { runProgram } from '../../src/app/demo/install.ts';
import type { ThrowawayPostgres } from '../../src/app/demo/throwaway-postgres.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';

/** A streaming standby on the physical slot `standby`. On 17 and newer, it copies the primary's failover slots. */
export async function startStandby({ bin, url: primaryUrl }: ThrowawayPostgres) {
  const port = await freePort();
  const server = new ThrowawayServer('standby');
  const flags = ['--write-recovery-conf', '--create-slot', '--slot=standby', '--checkpoint=fast', '--no-sync'];
  await server.run(join(bin, 'pg_basebackup'), [`--dbname=${primaryUrl}`, '--pgdata=data', ...flags]);
  const version = Number(readFileSync(join(server.folder, 'data/PG_VERSION'), 'utf8'));
  const syncing = version >= 17 ? ['-c', 'sync_replication_slots=on'] : [];
  await server.start({
    program: join(bin, 'postgres'),
    args: ['-D', 'data', '-p', String(port), '-c', 'hot_standby_feedback=on', ...syncing],
    probe: () => runProgram(join(bin, 'pg_isready'), ['--host=127.0.0.1', `--port=${port}`, '--username=postgres']),
    signals: { stop: 'SIGINT', kill: 'SIGQUIT' },
  });
  return Object.assign(server, { url: Object.assign(new URL(primaryUrl), { port }).href, port });
}
