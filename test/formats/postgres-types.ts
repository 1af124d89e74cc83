export const CUSTOM_TYPES = `
  create extension hstore; create extension citext; create extension ltree;
  create type mood as enum ('sad', 'so so', 'NULL', 'hap"py');
  create type pair as (n int, label text);
  create domain price as numeric(8,2);
  create domain ints as int[];`;

const TEXTS = ['', 'NULL', 'a "b" \\ {c},d', '\u0001\u001f\b\t\n\v\f\r\u007f/', 'é\u00a0\u2028日本😀', ' x'.repeat(50)];
const FLOATS = [
  '0',
  '-0',
  '1',
  '0.1',
  '-1.5e-7',
  '0.001',
  '0.0001',
  '1234567',
  '1e7',
  '1e20',
  'NaN',
  'Infinity',
  '-Infinity',
];
const TIMES = ['00:00:00', '04:05:00', '04:05:06.7', '23:59:59.999', '12:00:00.000001', '24:00:00'];
const STAMPS = [
  ...['2024-02-29 04:05:06.789', '2024-03-04 00:00:00', '1969-12-31 23:59:59.999999', '1970-01-01 00:00:00.00012'],
  ...['9999-12-31 23:59:59', '0001-01-01 00:00:00', '1582-10-10 12:00:00', '0044-03-15 12:00:00.5 BC', '0001-12-31 BC'],
  ...['12345-06-07 08:09:10', 'infinity', '-infinity'],
];

/** Each type, with values at its edges. */
export const EDGE_VALUES: Record<string, string[]> = {
  boolean: ['t', 'f'],
  smallint: ['0', '-32768', '32767'],
  integer: ['-2147483648', '2147483647'],
  bigint: ['-9223372036854775808', '9223372036854775807', '9007199254740993'],
  oid: ['0', '4294967295'],
  real: [...FLOATS, '3.4028235e38', '1e-45', '16777216'],
  'double precision': [...FLOATS, '0.30000000000000004', '1.7976931348623157e308', '5e-324', '2e23'],
  numeric: ['0', '1.50', '100', '-0.000000001', `${'9'.repeat(40)}.${'1'.repeat(30)}`, 'NaN', 'Infinity', '-Infinity'],
  'numeric(12,2)': ['0', '12.34', '1.27', '1.28', '-1.28', '-1.29', '-0.01', '9999999999.99', 'NaN'],
  'numeric(30,0)': ['140737488355328', '-140737488355329', '-18446744073709551616', '9'.repeat(30)],
  money: ['0', '-1234.56', '92233720368547758.07'],
  text: TEXTS,
  'varchar(200)': TEXTS,
  'char(3)': ['', 'a', 'abc'],
  '"char"': ['a'],
  name: ['pg_class'],
  citext: ['MiXed'],
  bytea: ['\\x', '\\x00', '\\xfbff', '\\xfbffbe22', `\\x${'5c'.repeat(100)}`],
  date: [
    '2024-02-29',
    '1969-12-31',
    '0001-01-01',
    '1582-10-10',
    '0044-03-15 BC',
    '0001-01-01 BC',
    '5874897-12-31',
    'infinity',
    '-infinity',
  ],
  time: TIMES,
  'time(3)': TIMES,
  timetz: ['04:05:06+00', '04:05:00.12+05:30', '23:30:00-08', '00:00:00+15:59:59', '24:00:00+00'],
  timestamp: [...STAMPS, '294276-12-31 23:59:59.999999'],
  'timestamp(3)': STAMPS,
  timestamptz: [...STAMPS, '2024-03-04 04:05:06+05:30'],
  'timestamptz(0)': STAMPS.slice(0, 2),
  'timestamptz(2)': STAMPS.slice(0, 2),
  interval: [
    '0',
    '1 year 2 mons 3 days 04:05:06.78',
    '-1 day +02:00',
    '-01:30:00.5',
    '0.000001 s',
    '100 years',
    '-14 mons',
  ],
  uuid: ['a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
  json: ['null', '{"b": 1,  "a": [1.0, 12345678901234567890]}', '"\\u00e9\\n"'],
  jsonb: ['null', '{"big": 12345678901234567890.123456789, "t": "é\\""}', '[]'],
  jsonpath: ['$.a[*] ? (@ > 2)'],
  xml: ['<a b="c">d</a>', 'text'],
  'bit(1)': ['0', '1'],
  'bit(10)': ['0000000000', '0000000101', '1000000001'],
  varbit: ['', '1', '00000000011', '110000000'],
  inet: ['192.168.0.1', '::1/64'],
  cidr: ['10.0.0.0/8'],
  macaddr: ['08:00:2b:01:02:03'],
  macaddr8: ['08:00:2b:01:02:03:04:05'],
  point: ['(1,-2.5)'],
  line: ['{1,2,3}'],
  lseg: ['[(0,0),(1,1)]'],
  box: ['(1,2),(0,0)'],
  path: ['[(0,0),(1,1),(2,0)]', '((0,0),(1,1),(2,0))'],
  polygon: ['((0,0),(1,1),(2,0))'],
  circle: ['<(1,2),3>'],
  int4range: ['empty', '[1,5)', '(,)'],
  int8range: ['[1,9223372036854775807)'],
  numrange: ['(1.50,2]'],
  daterange: ['[2024-01-01,infinity)'],
  tsrange: ['[2024-01-01 00:00:00.5,2025-01-01)'],
  tstzrange: ['[2024-01-01 00:00+02,)'],
  int4multirange: ['{}', '{[1,2),[5,9)}'],
  tsvector: ["a:1 'b c':2A"],
  tsquery: ['a & !b'],
  pg_lsn: ['16/B374D848'],
  pg_snapshot: ['10:20:10,14'],
  tid: ['(0,1)'],
  xid8: ['18446744073709551615'],
  regclass: ['pg_class'],
  int2vector: ['1 2'],
  hstore: ['', 'b=>1, a=>NULL, "k \\"é"=>"v\\\\", zebra=>x, apple=>y'],
  ltree: ['a.b.c'],
  mood: ['sad', 'so so', 'NULL', 'hap"py'],
  pair: ['(1,"a ""b"",c")', '(,)'],
  price: ['12.50'],
  ints: ['{1,NULL}', '{}'],
};

export const columnOf = (type: string) => `c_${type.replaceAll(/\W+/g, '_')}`;
export const quoted = (text: string) => `'${text.replaceAll("'", "''")}'`;

/**
 * A table with a column of each type and one of its arrays, and the SQL that fills it from id `first` on. The values
 * of the scalars go down the rows. The arrays hold all of them, then none, then those of `moreArrays`.
 */
export function edgeTable(name: string, values = EDGE_VALUES, moreArrays = (_element: string): string[] => []) {
  const columns = Object.entries(values).flatMap(([type, texts]) => {
    const cells = texts.map((text) => `${quoted(text)}::${type}`);
    const arrays = [`array[${cells.join()}, null]::${type}[]`, `'{}'`, ...moreArrays(cells.at(-1)!)];
    return [
      { name: columnOf(type), type, cells },
      // An array of vectors cannot be written as a constructor.
      ...(type === 'int2vector' ? [] : [{ name: `${columnOf(type)}_array`, type: `${type}[]`, cells: arrays }]),
    ];
  });
  const count = Math.max(...columns.map(({ cells }) => cells.length)) + 1;
  const row = (first: number, at: number) =>
    `(${first + at}, ${columns.map(({ cells }) => cells[at] ?? 'null').join()})`;
  return {
    count,
    create: `create table ${name} (id int primary key, ${columns.map((column) => `${column.name} ${column.type}`).join()});`,
    insert: (first: number) =>
      `insert into ${name} values ${Array.from({ length: count }, (_, at) => row(first, at)).join()};`,
  };
}
