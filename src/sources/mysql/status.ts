import type { BacklogGauge } from '../../change/backlog.ts';
import type { FlowContext } from '../../change/context.ts';
import type { GtidSet } from './gtids.ts';
import { isLocked, lockName } from './lock.ts';
import type { Options } from './options.ts';
import { completed, readPosition } from './position.ts';
import { Server } from './server.ts';

export function createGauge(options: Options, context: FlowContext): BacklogGauge {
  const server = new Server(options.url);
  return {
    async read(saved) {
      const owned = await isLocked(server, lockName(options, context));
      const position = readPosition(saved);
      if (!position) return { owned };
      const delivered = completed(position);
      const isMysql = (await server.facts()).dialect === 'mysql';
      return {
        owned,
        lagEntries: Math.max(0, sizeOf(await server.head()) - sizeOf(delivered)),
        retentionSeconds: Number(await server.value('SELECT @@global.binlog_expire_logs_seconds')) || undefined,
        // A reader that is connected is past what its checkpoint says.
        lost: isMysql && !owned && !delivered.contains(await server.gtids('gtid_purged')),
      };
    },
    close: () => server.close(),
  };
}

/** MySQL prints ranges of numbers, as in `uuid:1-5:7`. MariaDB prints each domain's last one, as in `0-1-7`. */
function sizeOf(gtids: GtidSet): number {
  const text = gtids.toString();
  const counts = text.includes(':')
    ? Array.from(text.matchAll(/:(\d+)(?:-(\d+))?/g), ([, first, last = first]) => Number(last) - Number(first) + 1)
    : text.split(',').map((gtid) => Number(gtid.split('-')[2] ?? 0));
  return counts.reduce((sum, count) => sum + count, 0);
}
