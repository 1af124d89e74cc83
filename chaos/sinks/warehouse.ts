import { fileURLToPath } from 'node:url';
import { freePort } from '../../src/app/demo/free-port.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';
import { clickHouseQuery } from '../../test/servers/clickhouse.ts';
import { cleanUp } from '../../test/support/clean-up.ts';
import { faultyProxy } from '../../test/support/faulty-proxy.ts';
import { asRow, compareRows, parseJson } from '../check/rows.ts';
import { linkFaults, serverFaults, type Fault } from '../fault.ts';
import { KEYED_TABLES } from '../schema.ts';
import type { Target } from '../stage.ts';

const FRONT = fileURLToPath(new URL('../../test/servers/clickhouse-front.mjs', import.meta.url));

export async function warehouse(): Promise<Target> {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const server = new ThrowawayServer('clickhouse');
  cleanUp(() => server.remove());
  await server.start({ program: process.execPath, args: [FRONT, String(port), 'data'], probe: () => fetch(url) });
  const link = await faultyProxy(`${url}/warehouse`);

  const empty: Fault = {
    name: 'emptied sink: warehouse table',
    weight: 3,
    needs: [server],
    copies: true,
    async inject(random, struck) {
      const statement = `${random.pick(['DROP', 'TRUNCATE'])} TABLE warehouse.${random.pick(KEYED_TABLES)}__rows`;
      await clickHouseQuery(url, statement).then(struck, () => {});
    },
  };

  const [crash] = serverFaults('ClickHouse', () => server, [server]);
  return {
    sinks: { warehouse: { type: 'clickhouse', url: link.url, tables: KEYED_TABLES } },
    faults: [...linkFaults('sink', link), crash!, empty],
    async check({ rows }) {
      const findings = [];
      for (const table of KEYED_TABLES) {
        const text = await clickHouseQuery(url, `SELECT * FROM warehouse.${table} FORMAT JSONEachRow`, {
          output_format_json_quote_decimals: 1,
          output_format_decimal_trailing_zeros: 1,
        });
        const actual = text.split('\n').filter(Boolean).map(parseJson).map(asRow);
        findings.push(...compareRows(`warehouse ${table}`, rows[table]!, actual));
      }
      return findings;
    },
  };
}
