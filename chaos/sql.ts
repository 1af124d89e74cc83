import { createConnection } from 'mysql2/promise';
import pg from 'pg';

/** Values as the server prints them. */
export type Row = Record<string, string | null>;

export interface Connection {
  query(sql: string): Promise<Row[]>;
  close(): void;
}

export const isPostgres = (url: string): boolean => url.startsWith('postgres');

export async function connect(url: string): Promise<Connection> {
  if (isPostgres(url)) {
    const client = new pg.Client({ connectionString: url, types: { getTypeParser: () => String } });
    await client.on('error', () => {}).connect();
    return { query: async (sql) => (await client.query(sql)).rows, close: () => void client.end() };
  }
  const connection = await createConnection({ uri: url, typeCast: (field) => field.string('utf8') });
  connection.on('error', () => {});
  return { query: async (sql) => (await connection.query(sql))[0] as Row[], close: () => connection.destroy() };
}

/** Runs statements on a new connection, and returns the last one's rows. */
export async function query(url: string, ...statements: string[]): Promise<Row[]> {
  const connection = await connect(url);
  try {
    let rows: Row[] = [];
    for (const sql of statements) rows = await connection.query(sql);
    return rows;
  } finally {
    connection.close();
  }
}
