import { startPostgres } from '../../test/servers/postgres.ts';
import { cleanUp, owned } from '../../test/support/clean-up.ts';
import { faultyProxy } from '../../test/support/faulty-proxy.ts';
import { readRows } from '../check/journal.ts';
import { checkOrder, type Arrival } from '../check/order.ts';
import { asRow, compareRows, numbered } from '../check/rows.ts';
import { linkFaults, serverFaults, type Fault } from '../fault.ts';
import { KEYED_TABLES } from '../schema.ts';
import { query } from '../sql.ts';
import type { Target } from '../stage.ts';

/** Besides ending equal, a replica must never show a reader an older row than it has shown before. */
export async function replica({ behindKafka = false } = {}): Promise<Target> {
  const server = await owned(startPostgres());
  const link = await faultyProxy(server.url);
  const tables = behindKafka ? KEYED_TABLES : [...KEYED_TABLES, 'tallies'];
  let seen: Arrival[] = [];
  let looking: Promise<unknown> | undefined;
  const look = async (): Promise<void> => {
    const into = seen;
    const rows = await query(server.url, 'select * from items where id <= 40').catch(() => []);
    into.push(...rows.map((row) => ({ id: row.id!, row: asRow(row), isState: true })));
    looking = undefined;
  };
  const reader = setInterval(() => void (looking ??= look()), 400);
  cleanUp(() => clearInterval(reader));

  const empty: Fault = {
    name: 'emptied sink: replica table',
    weight: 3,
    needs: [server],
    copies: true,
    async inject(random, struck) {
      const statement = `${random.pick(['drop', 'truncate'])} table ${random.pick(tables)}`;
      await query(server.url, `set lock_timeout = '1s'`, statement).then(struck, () => {});
    },
  };

  return {
    sinks: { replica: { type: 'postgres', url: link.url, schema: 'public', tables } },
    faults: [
      ...linkFaults('sink', link),
      ...serverFaults('replica server', () => server, [server]),
      ...(behindKafka ? [] : [empty]),
    ],
    async check({ rows, versions }) {
      const findings = checkOrder('replica items', versions.items, seen, { replays: false, excusedUpTo: Infinity });
      seen = [];
      for (const table of KEYED_TABLES) {
        findings.push(...compareRows(`replica ${table}`, rows[table]!, await readRows(server.url, table)));
      }
      if (behindKafka) return findings;
      const tallies = await readRows(server.url, 'tallies');
      return [...findings, ...compareRows('replica tallies', numbered(rows.tallies!), numbered(tallies))];
    },
  };
}
