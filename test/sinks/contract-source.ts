import { eventually, postgresDatabase, type Row } from '../support/index.ts';

/** A new database for one test of the sink contract. The suite speaks SQL that PostgreSQL and MySQL share. */
export interface ContractSource {
  url: string;
  /** The schema of its tables. */
  schema: string;
  sql: (text: string) => Promise<Row[]>;
  /** The statement that gives a column another type. */
  retype: (table: string, column: string, type: string) => string;
  /** Ends the connections of whoever reads the log, so that its lock is free. */
  evictReader: () => Promise<unknown>;
  /** Makes the log since the checkpoint unreadable. No reader is running. */
  loseLog: () => Promise<unknown>;
}

export async function postgresSource(): Promise<ContractSource> {
  const { url, sql } = await postgresDatabase();
  const slots = 'pg_replication_slots where database = current_database()';
  return {
    url,
    schema: 'public',
    sql,
    retype: (table, column, type) => `alter table ${table} alter ${column} type ${type}`,
    evictReader: () => sql(`select pg_terminate_backend(active_pid) from ${slots}`),
    loseLog: () => eventually(() => sql(`select pg_drop_replication_slot(slot_name) from ${slots}`)),
  };
}
