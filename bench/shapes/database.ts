// A source database with a table for each shape, on PostgreSQL, MySQL or MariaDB.
import { createConnection } from 'mysql2/promise';
import { uniqueName } from '../../test/support/unique-name.ts';
import type { Bench } from '../shared/bench.ts';
import type { BenchPostgres } from '../shared/postgres.ts';
import { POOL, type Shape, TYPES } from './rows.ts';

export interface Database {
  url: string;
  schema: string;
  /** The shapes that it can hold. */
  shapes: Shape[];
  tables: string[];
  run(script: string): Promise<unknown>;
  drop(): Promise<unknown>;
}

const [POSTGRES, MYSQL] = [0, 1];

function definitions({ name, tables, columns }: Shape, dialect: number) {
  const list = columns.map(([column, kind]) => `${column} ${TYPES[kind][dialect]}`).join();
  return [`pool_${name}`, ...tables].map((table) => `create table ${table} (id bigint primary key, ${list});`).join('');
}

/** Gives each of the shape's tables its rows: 100 to a commit, or ten for each of many tables. */
export function inserts({ name, tables, columns }: Shape, rowsEach: number) {
  const [step, list] = [tables.length > 1 ? 10 : 100, columns.map(([column]) => column).join()];
  let script = '';
  for (let done = 0; done < rowsEach; done += step) {
    const from = done % POOL;
    const rows = `select id + ${done - from}, ${list} from pool_${name} where id > ${from} and id <= ${from + step}`;
    script += `begin; ${tables.map((table) => `insert into ${table} ${rows};`).join('')} commit;`;
  }
  return script;
}

const contents = (shapes: Shape[]) => ({ shapes, tables: shapes.flatMap(({ tables }) => tables) });

export async function postgresDatabase(server: BenchPostgres, shapes: Shape[]): Promise<Database> {
  const db = await server.database(shapes.map((shape) => definitions(shape, POSTGRES)).join(''));
  for (const { name, columns, pool } of shapes) {
    const objects = pool.map((values, n) => ({
      id: n + 1,
      ...Object.fromEntries(
        columns.map(([column, kind], at) => [column, kind === 'json' ? JSON.parse(String(values[at])) : values[at]]),
      ),
    }));
    const fill = `insert into pool_${name} select * from json_populate_recordset(null::pool_${name}, $1)`;
    await db.sql(fill, [JSON.stringify(objects)]);
  }
  return {
    ...contents(shapes),
    url: db.url,
    schema: 'public',
    run: (script) => db.client.query(script),
    drop: () => db.drop(),
  };
}

export async function mysqlDatabase(bench: Bench, serverUrl: string, wanted: Shape[]): Promise<Database> {
  const shapes = wanted.filter(({ columns }) => columns.every(([, kind]) => TYPES[kind][MYSQL]));
  const schema = uniqueName('db');
  const connection = await createConnection({ uri: serverUrl, multipleStatements: true });
  bench.defer(() => connection.destroy());
  await connection.query(`create database ${schema}; use ${schema}; set time_zone = '+00:00'`);
  for (const shape of shapes) {
    const isTime = shape.columns.map(([, kind]) => kind === 'time');
    const rows = shape.pool.map((values, n) => [
      n + 1,
      ...values.map((value, at) => (isTime[at] ? String(value).slice(0, -'Z'.length) : value)),
    ]);
    await connection.query(`${definitions(shape, MYSQL)} insert into pool_${shape.name} values ?`, [rows]);
  }
  return {
    ...contents(shapes),
    url: `${serverUrl}/${schema}`,
    schema,
    run: (script) => connection.query(script),
    drop: () => connection.query(`drop database ${schema}`),
  };
}
