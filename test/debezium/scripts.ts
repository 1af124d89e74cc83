// What the databases hold before the connectors start, and what happens while they stream. Table zz is written last.
import { CUSTOM_TYPES, EDGE_VALUES, edgeTable, quoted } from '../formats/postgres-types.ts';

const POSTGRES_DEFAULTS = [
  ...['boolean default true', 'smallint default -1', 'serial', 'bigint default 9007199254740993', 'int default 1 + 2'],
  ...['real default 1.5', 'float8 default 2', 'numeric(6,2) default 1.5', 'numeric default 3', `money default 1`],
  ...[`text default 'it''s'`, `varchar(9) default md5('')::char(3)`, `char(3) default 'a'`, `bytea default 'a'`],
  ...[`date default '2020-01-02'`, 'date default current_date', `time default '01:02:03'`, `timetz default '01:02+00'`],
  ...[`timestamp default '2020-01-02 03:04:05.6'`, 'timestamp(3) default now()', 'timestamptz default now()'],
  ...[`timestamptz default '2020-01-02 03:04:05+02'`, `interval default '1 day 2 hours'`, `jsonb default '{"a": 1}'`],
  ...['uuid default gen_random_uuid()', `mood default 'sad'`, `int[] default '{}'`, `bit(3) default '101'`],
  ...['int generated always as identity', `inet default '::1'`, `xml default '<a/>'`],
];
const POSTGRES_REQUIRED = {
  ...{
    boolean: 'true',
    int: '1',
    float8: '1',
    'numeric(6,2)': '1',
    numeric: '1',
    text: `'a'`,
    bytea: `'a'`,
    money: '1',
  },
  ...{ date: 'now()', time: 'now()', timetz: 'now()', timestamp: 'now()', timestamptz: 'now()', interval: `'1 s'` },
  ...{
    uuid: 'gen_random_uuid()',
    jsonb: `'1'`,
    mood: `'sad'`,
    'int[]': `'{1}'`,
    hstore: `'a=>1'`,
    point: `'(1,1)'`,
    'bit(3)': `'101'`,
  },
};
const numbered = (prefix: string, types: string[], suffix = '') =>
  types.map((type, at) => `${prefix}${at} ${type}${suffix}`).join();
const required = Object.keys(POSTGRES_REQUIRED);
const insertDefaults = (id: number) =>
  `insert into defaults (id, ${required.map((_, at) => `r${at}`).join()}) values (${id}, ${Object.values(POSTGRES_REQUIRED).join()});`;

const ORDER_CHANGES = [
  `begin; insert into orders values (2, 'eu', 1.5, 'new', 'b@example.com'), (3, 'us "é"', 0, 'new', null);
   insert into keyless values (1, 'a'); update orders set status = 'paid' where id = 2; commit`,
  `update orders set id = 4 where id = 3`,
  `update orders set status = status where id = 4`,
  `delete from orders where id = 2`,
  `update keyless set n = 2`,
  `delete from keyless`,
  `truncate table keyless`,
  `alter table orders add column extra int`,
  `insert into orders values (5, 'eu', 5, 'new', 'e@example.com', 5)`,
];
const COMMON_TABLES = `
  create table orders (id bigint, region varchar(20), amount numeric(12,2) not null, status varchar(9) not null,
    email varchar(40), primary key (region, id));
  create table keyless (n int, label text);
  create table zz (id int primary key);
  insert into orders values (1, 'eu', 12.34, 'new', 'a@example.com');
  insert into zz values (1);`;
const FIRST_CHANGE = 'insert into zz values (0)';
const LAST_CHANGE = 'insert into zz values (2)';

// Debezium loses these two values. The connectors leave out the columns that it loses whole.
const LOST = ['00:00:00+15:59:59', '294276-12-31 23:59:59.999999'];
const edges = edgeTable(
  'edges',
  Object.fromEntries(
    Object.entries(EDGE_VALUES).map(([type, values]) => [type, values.filter((value) => !LOST.includes(value))]),
  ),
  (cell) => [`array[${cell}]`],
);

const PAYLOADS = [
  '{"id": 1, "big": 9007199254740993, "price": 1.50, "ok": true, "none": null, "empty": [], "who": {"name": "é😀"}}',
  '{"lines": [{"n": 1, "tags": ["a"]}, {"n": 2, "tags": ["b", null]}]}',
  '{"mixed": [1, 2.5]}',
  '"text"',
];
const event = (payload: string | null, n: number) =>
  `insert into outbox values (md5('${n}')::uuid, '${n % 2 ? 'order' : 'user'}', 'k😀${n}', 'Made', ${payload && quoted(payload)}, now() - interval '2 days', ${n % 3});`;
const loggedEvent = JSON.stringify({ id: 'e1', aggregatetype: 'order', aggregateid: '9', payload: { n: 1 } });

export const POSTGRES = {
  before: `${CUSTOM_TYPES} ${edges.create} ${edges.insert(0)} ${COMMON_TABLES}
    create table outbox (id uuid primary key, aggregatetype text not null, aggregateid text not null, type text not null,
      payload jsonb, at timestamp, part int);
    create table "odd-name" ("1 d" numeric(6,2), day date, u uuid, primary key ("1 d", day, u));
    create table indexed (id int primary key, code text not null unique, n int);
    alter table indexed replica identity using index indexed_code_key;
    create table no_primary (b int unique, a int unique); alter table no_primary replica identity full;
    create table whole (id serial primary key, n int, big text); alter table whole replica identity full;
    alter table whole alter big set storage external;
    alter table keyless replica identity full;
    create table defaults (id int primary key, ${numbered('d', POSTGRES_DEFAULTS)}, ${numbered('r', required, ' not null')});
    ${insertDefaults(1)}`,
  during: [
    FIRST_CHANGE,
    ...ORDER_CHANGES,
    edges.insert(100),
    ...[...PAYLOADS, null].map((payload, n) => `begin; ${event(payload, n)} delete from outbox; commit`),
    `${event('{}', 9)} update outbox set type = 'Changed'`,
    `select pg_logical_emit_message(true, 'outbox', ${quoted(loggedEvent)})`,
    `insert into "odd-name" values (1.5, '2024-01-02', md5('')::uuid); update "odd-name" set "1 d" = 2`,
    `insert into whole values (1, 1, repeat('x', 9000)); update whole set n = 1; update whole set n = 2`,
    `insert into indexed values (1, 'a', 1); update indexed set n = 2; update indexed set code = 'b'; delete from indexed`,
    'insert into no_primary values (1, 1); update no_primary set a = 2; update no_primary set b = 2; delete from no_primary',
    insertDefaults(2),
    'delete from defaults where id = 1',
    `select pg_logical_emit_message(true, 'audit', 'in a transaction')`,
    `select pg_logical_emit_message(false, 'audit', 'outside')`,
    LAST_CHANGE,
  ],
};

const BINLOG_VALUES: Record<string, string[]> = {
  tinyint: ['-128', '127'],
  'tinyint(1)': ['0', '1'],
  'tinyint unsigned': ['255'],
  smallint: ['-32768'],
  'smallint unsigned': ['65535'],
  mediumint: ['-8388608'],
  'mediumint unsigned': ['16777215'],
  int: ['-2147483648'],
  'int unsigned': ['4294967295'],
  bigint: ['-9223372036854775808'],
  'bigint unsigned': ['0', '9223372036854775807'],
  float: ['0', '1.5', '1e20', '0.1'],
  'float(7,2)': ['1.5', '0.1'],
  double: ['0.1', '1e7', '-1.5e-7', '1.7976931348623157e308'],
  'decimal(12,2)': ['12.34', '-1.28', '0'],
  'decimal(40,0)': ['9'.repeat(40)],
  'bit(1)': ['0', '1'],
  'bit(10)': ['0', '5', '513'],
  'bit(64)': ['18446744073709551615'],
  'char(3)': [`''`, `'a'`],
  'varchar(20)': [`'é日本😀"\\n'`],
  'varchar(20) character set latin1': [`'é€'`],
  text: [`'text'`],
  'binary(4)': [`x'61'`, `x'fbffbe22'`],
  'varbinary(4)': [`x''`, `x'6100'`],
  blob: [`x'00ff'`],
  json: [`'{"b": 1, "a": [1.5, "é \\\\" :, ", null]}'`, `'[]'`, `'"x"'`],
  "enum('a','b c')": [`'a'`, `'b c'`],
  "set('a','b')": [`''`, `'a,b'`],
  year: ['1901', '2155'],
  date: [`'2024-02-29'`, `'1000-01-01'`, `'0000-00-00'`, `'0012-01-01'`],
  time: [`'04:05:06'`, `'00:00:00'`],
  'time(6)': [`'23:59:59.999999'`, `'00:00:00.5'`],
  datetime: [`'2024-02-29 04:05:06'`, `'0000-00-00 00:00:00'`, `'9999-12-31 23:59:59'`],
  'datetime(6)': [`'1969-12-31 23:59:59.999999'`, `'9999-12-31 23:59:59.5'`],
  'timestamp null': [`'2024-02-29 04:05:06'`, `'0000-00-00 00:00:00'`],
  'timestamp(3) null': [`'2024-02-29 04:05:06.5'`, `'2024-02-29 04:05:06'`],
  point: ['point(1, -2.5)'],
  geometry: [`st_geomfromtext('LINESTRING(0 0, 1 1)', 3857)`],
};
const BINLOG_DEFAULTS = [
  ...[
    'int default -1',
    'tinyint(1) default 1',
    'bigint unsigned default 7',
    'double default 2',
    'decimal(6,2) default 1.5',
  ],
  ...[
    `varchar(9) default 'it''s'`,
    `enum('a','b') default 'b'`,
    `date default '2020-01-02'`,
    `time default '01:02:03'`,
  ],
  ...[`datetime default '2020-01-02 03:04:05'`, 'datetime(3) default current_timestamp(3)', `bit(3) default b'101'`],
  ...['timestamp not null default current_timestamp', 'int default (1 + 2)', `date not null default '0000-00-00'`],
  ...[`bit(1) default b'1'`, 'year default 2020', `varchar(9) not null default ''`],
];

export function binlogScript(isMariadb: boolean) {
  const values = Object.entries({
    ...BINLOG_VALUES,
    ...(isMariadb && { uuid: [`'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'`] }),
  });
  const row = (id: number, at: number) => `(${id}, ${values.map(([, cells]) => cells[at] ?? 'null').join()})`;
  const insert = (first: number) =>
    `insert into edges values ${[0, 1, 2, 3, 4].map((at) => row(first + at, at)).join()};`;
  const columns = values.map(([type]) => `c_${type.replaceAll(/\W+/g, '_')} ${type}`);
  return {
    before: `set sql_mode = '', time_zone = '+00:00'; ${COMMON_TABLES}
      create table edges (id int primary key, ${columns.join()}); ${insert(0)}
      create table defaults (id int auto_increment primary key, ${numbered('d', BINLOG_DEFAULTS)});
      insert into defaults () values ();`,
    during: [insert(100), ...ORDER_CHANGES, 'insert into defaults () values ()', LAST_CHANGE],
  };
}
