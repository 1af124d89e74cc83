/** For each type, the values at its edges, as SQL. */
const EDGES = {
  boolean: ['true', 'false'],
  smallint: ['-32768', '32767'],
  bigint: ['-9223372036854775808', '9223372036854775807', '9007199254740993', '0'],
  real: ['0.1', '-0', 'NaN', '3.4028235e38', '1e-45'],
  'double precision': ['0.1', '1e23', '-Infinity', '5e-324'],
  'numeric(12,2)': ['-0.01', '1.28', '9999999999.99', 'NaN', '0'],
  'numeric(40,0)': ['-128', '9999999999999999999999999999999999999999', '-170141183460469231731687303715884105728'],
  numeric: ['1.50', 'Infinity', '1e-30'],
  bytea: ['', '\\x00ff'],
  date: ['2024-02-29', '0001-01-01', '9999-12-31', '0044-03-15 BC', '10000-01-01', 'infinity'],
  time: ['00:00:00', '23:59:59.999999', '24:00:00', '04:05:06.7'],
  timetz: ['04:05:06+05:30'],
  timestamp: ['1969-12-31 23:59:59.999999', '0001-01-01 00:00:00.000001', '9999-12-31 23:59:59.999999', '-infinity'],
  timestamptz: ['2024-03-04 04:05:06.789+02', '294276-01-01 00:00:00+00'],
  interval: ['1 year -2 days 00:00:00.5'],
  uuid: ['a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
  text: ['', 'tab\t"é😀\\', 'NULL'],
  json: ['{"b": 1.10,  "a": 12345678901234567890}', 'null'],
  'int[]': ['{}', '{1,NULL}', '{{1},{2}}', '[0:1]={1,2}'],
  'text[]': ['{"a b","NULL",NULL,""}'],
  'date[]': ['{2024-01-01,infinity}'],
};

const column = (type: string) => type.replace('[]', '_array').replaceAll(/\W+/g, '_');
const rows = Array.from({ length: 7 }, (_, id) => [
  id,
  ...Object.values(EDGES).map((all) => (id < all.length ? `$$${all[id]}$$` : 'null')),
]);

export const EVERY_TYPE = `
  create table items (id int primary key, ${Object.keys(EDGES)
    .map((type) => `c_${column(type)} ${type}`)
    .join()}, "größe" int, "gr__e" int);
  insert into items values ${rows.map((row) => `(${row.join()}, 1, 2)`).join()};`;
