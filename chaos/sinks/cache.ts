import { startRedis } from '../../test/servers/redis.ts';
import { owned } from '../../test/support/clean-up.ts';
import { faultyProxy } from '../../test/support/faulty-proxy.ts';
import type { Finding } from '../check/rows.ts';
import { linkFaults, serverFaults, type Fault } from '../fault.ts';
import { KEYED_TABLES } from '../schema.ts';
import type { Target } from '../stage.ts';

/** Each round starts with every row cached and saved to disk. At its end, what is still cached must be current. */
export async function cache(): Promise<Target> {
  const server = await owned(startRedis());
  const link = await faultyProxy(server.url);
  let keys: string[] = [];

  const forget: Fault = {
    name: 'emptied sink: cache checkpoint',
    weight: 2,
    needs: [server],
    copies: true,
    async inject(_, struck) {
      if (Number(await server.cli('del', 'tailrace:checkpoint:chaos:cache')) > 0) struck();
    },
  };

  const templates = Object.fromEntries(KEYED_TABLES.map((table) => [table, [`${table}:{id}`]]));
  return {
    sinks: { cache: { type: 'redis', url: link.url, keys: templates } },
    faults: [...linkFaults('sink', link), ...serverFaults('Redis', () => server, [server]), forget],
    async check({ rows }) {
      const current = new Map(
        KEYED_TABLES.flatMap((table) =>
          rows[table]!.map(({ id, v, ...rest }) => {
            const added = Object.entries(rest).filter(([column, value]) => column.startsWith('x') && value !== null);
            return [`${table}:${id}`, [v, ...added.map(([, value]) => value)].join()];
          }),
        ),
      );
      const cached = keys.length > 0 ? (await server.cli('mget', ...keys)).split('\n') : [];
      const findings = keys.flatMap((key, at): Finding[] => {
        // A dropped column leaves the others' values right.
        const held = cached[at]?.split(',');
        const wanted = current.get(key)?.split(',');
        if (!cached[at] || wanted?.every((value) => held!.includes(value))) return [];
        return [{ kind: 'lost', where: 'cache', detail: `${key} holds ${cached[at]}, not ${current.get(key)}` }];
      });
      keys = [...current.keys()];
      await server.cli('mset', ...[...current].flat());
      await server.cli('save');
      return findings;
    },
  };
}
