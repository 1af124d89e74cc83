import { clickHouseQuery, sharedClickHouse } from '../servers/clickhouse.ts';
import { cleanUp, uniqueName } from '../support/index.ts';
import type { ContractTarget } from './contract.ts';

/** The name of a database that does not exist yet. In SQL, `db.` stands for it. */
export async function warehouse() {
  const server = await sharedClickHouse();
  const name = uniqueName('db');
  const run = (sql: string) => clickHouseQuery(server.url, sql.replaceAll(/\bdb\./g, `${name}.`));
  const select = async (sql: string): Promise<Record<string, unknown>[]> =>
    JSON.parse(await run(`${sql} SETTINGS output_format_json_quote_64bit_integers = 1 FORMAT JSON`)).data;
  const types = async (table: string) => {
    const columns = await select(
      `select name, type from system.columns where database = '${name}' and table = '${table}'`,
    );
    return Object.fromEntries(columns.map((column) => [column.name, column.type]));
  };
  cleanUp(() => run(`drop database if exists ${name} sync`));
  const sink = { type: 'clickhouse', url: Object.assign(new URL(server.url), { pathname: name }).href };
  return { name, sink, run, select, types };
}

export async function warehouseTarget(): Promise<ContractTarget> {
  const { sink, run, select } = await warehouse();
  const insert = async (row: object) => {
    const [{ version }] = (await select('select max(_tailrace_version) + 1 as version from db.items__rows')) as [
      { version: string },
    ];
    await run(
      `insert into db.items__rows format JSONEachRow ${JSON.stringify({ ...row, _tailrace_version: version })}`,
    );
  };
  return {
    sink,
    rows: () => select('select * from db.items'),
    put: insert,
    remove: (id) => insert({ id, _tailrace_deleted: 1 }),
    drop: () => run('drop table db.items__rows'),
    empty: () => run('truncate table db.items__rows'),
  };
}
