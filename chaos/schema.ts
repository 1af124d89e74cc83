import { isPostgres, query } from './sql.ts';

/** `items` gets the DDL, and `scratch` the truncates. `tallies` has the same columns, and no key. */
export const KEYED_TABLES = ['items', 'scratch'];
/** A write to one of these comes with an event, in the outbox of that relay. */
export const RELAYED_TABLES = { poll: 'polled', log: 'logged' };
/** The columns that no DDL touches. `v` is different in each statement. */
export const COLUMNS = ['id', 'v', 'n', 'price', 'label', 'at', 'body'];

export const JOURNALED_TABLES = [...KEYED_TABLES, ...Object.values(RELAYED_TABLES)];

/** Triggers note each write in `journal` while its row is locked, so `seq` follows each key's commit order. */
export async function createTables(url: string): Promise<void> {
  const postgres = isPostgres(url);
  const columns = `id int not null, v int, n bigint, price decimal(12, 2), label varchar(200),
    at ${postgres ? 'timestamp' : 'datetime'}(6), body text`;
  await query(
    url,
    `create table journal (seq serial primary key, tbl varchar(20), op varchar(10), ${columns})`,
    `create table tallies (${columns})`,
    ...JOURNALED_TABLES.flatMap((table) => [
      `create table ${table} (${columns}, primary key (id))`,
      ...(postgres ? postgresTriggers(table) : mysqlTriggers(table)),
    ]),
    ...(postgres ? ['alter table tallies replica identity full'] : []),
    `create view pairs as
      select i.id, i.v, i.label, s.price from items i left join scratch s on s.id = i.id where i.v % 5 <> 1`,
  );
}

const noteWrite = (table: string): string =>
  `insert into journal (tbl, op, ${COLUMNS.join()}) values ('${table}', 'write', new.${COLUMNS.join(', new.')})`;

const noteDelete = (table: string): string => `insert into journal (tbl, op, id) values ('${table}', 'delete', old.id)`;

const postgresTriggers = (table: string): string[] => [
  // Uncompressed, a long body is stored apart, and the log leaves it out of an update that does not change it.
  `alter table ${table} alter body set storage external`,
  `create function note_${table}() returns trigger language plpgsql as $$ begin
    if tg_op = 'DELETE' or old.id <> new.id then ${noteDelete(table)}; end if;
    if tg_op <> 'DELETE' then ${noteWrite(table)}; end if;
    return null;
  end $$`,
  `create trigger note after insert or update or delete on ${table} for each row execute function note_${table}()`,
];

const mysqlTriggers = (table: string): string[] => [
  `create trigger ${table}_inserted after insert on ${table} for each row ${noteWrite(table)}`,
  `create trigger ${table}_deleted after delete on ${table} for each row ${noteDelete(table)}`,
  `create trigger ${table}_updated after update on ${table} for each row begin
    if old.id <> new.id then ${noteDelete(table)}; end if;
    ${noteWrite(table)};
  end`,
];
