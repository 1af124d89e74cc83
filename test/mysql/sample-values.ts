import fc from 'fast-check';
import { literal } from '../../src/clients/mysql.ts';

/** SQL for a table with an `id`, and a column `c0`, `c1`, ... for each list of literals. Short lists end in NULLs. */
export function insertColumns(table: string, columns: [type: string, literals: string[]][]) {
  const count = Math.max(...columns.map(([, literals]) => literals.length));
  const rows = Array.from({ length: count }, (_, row) => [
    row,
    ...columns.map(([, literals]) => literals[row] ?? 'null'),
  ]);
  return {
    create: `create table ${table} (id int primary key, ${columns.map(([type], at) => `c${at} ${type}`).join()})`,
    insert: `insert into ${table} values ${rows.map((row) => `(${row.join()})`).join()}`,
  };
}

type Value = string | [literal: string, text: string | null];

/** A value that is given once is its own canonical text. */
const edge = (type: string, kind: string, ...values: Value[]) => ({
  type,
  kind,
  values: values.map((value) => (typeof value === 'string' ? ([literal(value), value] as const) : value)),
});

const POINT = '\\x000000000101000000000000000000f03f0000000000000040';
const SIXTY_FOUR = Array.from({ length: 64 }, (_, bit) => `'m${bit}'`).join();

/** For a session at +05:30 that allows invalid dates. */
// prettier-ignore
export const edgeValues = (isMysql: boolean) => [
  edge('tinyint(1)', 'integer', '-128', '2', '127', ['null', null]),
  edge('year', 'integer', ['0', '0'], '1901', '2155'),
  edge('tinyint unsigned', 'integer', '0', '255'),
  edge('smallint', 'integer', '-32768', '32767'),
  edge('mediumint', 'integer', '-8388608', '8388607'),
  edge('mediumint unsigned', 'integer', '16777215'),
  edge('int', 'integer', '-2147483648', '2147483647'),
  edge('int(8) zerofill', 'integer', '7', '4294967295'),
  edge('bigint', 'integer', '-9223372036854775808', '-1', '9007199254740993', '9223372036854775807'),
  edge('bigint unsigned', 'integer', '18446744073709551614', '18446744073709551615'),
  edge('bit(1)', 'boolean', ['0', 'f'], ['1', 't']),
  edge('bit(10)', 'integer', ['513', '513'], ['0', '0']),
  edge('bit(64)', 'integer', ['18446744073709551615', '18446744073709551615'], ['1', '1']),
  edge('decimal(12,2)', 'decimal', '0.00', '-0.05', '1000000000.10', '-9999999999.99'),
  edge('decimal(65,30)', 'decimal', `${'9'.repeat(35)}.${'9'.repeat(30)}`, `-0.${'0'.repeat(29)}1`),
  edge('decimal(5,0)', 'decimal', '0', '-99999'),
  edge('decimal(6,2) zerofill', 'decimal', '1.50'),
  edge('float', 'float', '0.1', '1.2345678', '1.6777216e+07', '3.4028233e+38', '-1.5e-07', '0'),
  edge('float(7,2)', 'float', '12345.67'),
  edge('double', 'float', '0.30000000000000004', '1e+20', '-1.7976931348623157e+308', '5e-324', '100000000000000'),
  edge('date', 'date', '0000-00-00', '2024-00-15', '2023-02-30', '0001-01-01', '9999-12-31'),
  edge('datetime', 'timestamp', '0000-00-00 00:00:00', '1000-01-01 00:00:00', '9999-12-31 23:59:50'),
  edge('datetime(6)', 'timestamp', '2024-02-29 04:05:06.000001', '2024-02-29 04:05:06.78', '2024-02-29 04:05:00'),
  edge('timestamp(3) null', 'timestamptz', ["'0000-00-00'", '0000-00-00 00:00:00+00'],
    ["'2038-01-19 08:44:07.990'", '2038-01-19 03:14:07.99+00'], ["'1970-01-02 05:30:01'", '1970-01-02 00:00:01+00']),
  edge('time', 'interval', ["'838:59:59'", 'PT838H59M59S'], ["'-01:30:00'", 'PT-1H-30M'], ["'00:00:00'", 'PT0S']),
  edge('time(1)', 'interval', ["'-00:00:00.5'", 'PT-0.5S'], ["'-00:01:01.1'", 'PT-1M-1.1S']),
  edge('time(6)', 'interval', ["'-838:59:58.999999'", 'PT-838H-59M-58.999999S'], ["'00:00:00.000001'", 'PT0.000001S']),
  edge('char(5)', 'text', ["'a  '", 'a'], '', '😀é'),
  edge('char(100)', 'text', 'é'.repeat(100)),
  edge('char(5) character set utf16', 'text', ["'é '", 'é'], '😀'),
  edge('varchar(300)', 'text', 'trailing ', 'tab\t "quote" \\ \n', 'nul \0 inside', 'ü'.repeat(300)),
  edge('varchar(9) character set latin1', 'text', '€ and ÿ', ["x'81'", '\x81']),
  edge('varchar(9) character set gbk', 'text', '中文', '丂'),
  edge('mediumtext', 'text', '', 'x'.repeat(70_000)),
  edge('binary(4)', 'bytes', ["x'01'", '\\x01000000'], ["x''", '\\x00000000'], ["x'ff000020'", '\\xff000020']),
  edge('varbinary(4)', 'bytes', ["x'0100'", '\\x0100'], ["x''", '\\x']),
  edge('tinyblob', 'bytes', ["x'fffe00'", '\\xfffe00']),
  edge('point', 'bytes', ['point(1, 2)', POINT]),
  edge('geometry', 'bytes', ['point(1, 2)', POINT]),
  edge("enum('z','it''s','a\\\\b','m,n')", 'enum', 'z', "it's", 'a\\b', 'm,n', ["'wrong'", '']),
  edge("enum('é','€') character set latin1", 'enum', 'é', '€'),
  edge("set('b','a','é')", 'text', ["'a,b'", 'b,a'], '', 'é'),
  edge(`set(${SIXTY_FOUR})`, 'text', 'm0,m63', 'm31,m32'),
  ...(isMysql ? [
    edge('json', 'json', '{"a": 1.0, "bb": [null, true, 18446744073709551615, -9223372036854775808, "\\u0001\\u001f\\n😀"]}',
      'null', '""', '1e300', '[0.0000001, -0.0, 1e15, 1e-16]', `{"big": ["${'x'.repeat(70_000)}", 70000, -1, {}]}`,
      ["json_array(1.50, -0.001, date '2024-02-29', time '-23:00:01.5', timestamp '2024-02-29 04:05:06')",
        '[1.50, -0.001, "2024-02-29", "-23:00:01.500000", "2024-02-29 04:05:06.000000"]'],
      ["json_array(x'00ff')", '["base64:type15:AP8="]']),
  ] : [
    edge('json', 'json', '{"kept":  "as typed", "a": 1.0}'),
    edge('uuid', 'uuid', '123e4567-e89b-12d3-a456-426614174000', 'f47ac10b-58cc-4372-a567-0e02b2c30000'),
    edge('inet6', 'text', '::', '2001:db8::', '::ffff:1.2.3.4', '1::3:4:5:6:7:8'),
    edge('inet4', 'text', '10.0.0.0', '255.1.2.3'),
    edge('text compressed', 'text', '', 'short', 'é'.repeat(5000)),
    edge('varchar(500) compressed', 'text', 'x'.repeat(500)),
    edge('varchar(9) collate utf8mb4_uca1400_ai_ci', 'text', 'é'),
  ]),
];

const pad = (value: number | bigint, digits: number) => String(value).padStart(digits, '0');
const integer = (min: number, max: number) => fc.integer({ min, max });
const digits = (count: number) => fc.bigInt(0n, 10n ** BigInt(count) - 1n).map((value) => pad(value, count));
const sign = fc.constantFrom('', '-');
const hex = (maxLength: number) =>
  fc.uint8Array({ maxLength }).map((bytes) => `x'${Buffer.from(bytes).toString('hex')}'`);
const sql = (texts: TemplateStringsArray, ...parts: fc.Arbitrary<string | number>[]) =>
  fc.tuple(...parts).map((values) => String.raw(texts, ...values));
const double = fc.oneof(
  fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value.toExponential()),
  sql`${sign}${integer(1, 99_999_999)}e${integer(-24, 18)}`,
  sql`${integer(1, 999)}e${integer(-6, 24)}`,
);
const clock = sql`${integer(0, 59)}:${integer(0, 59)}.${digits(6)}`;
const day = sql`${integer(0, 9998).map((year) => pad(year, 4))}-${integer(0, 12)}-${integer(0, 31)}`;

export const randomJson = fc
  .oneof(
    fc.jsonValue({ stringUnit: 'binary', maxDepth: 4 }).map((value) => JSON.stringify(value)),
    sql`[${double}, ${fc.bigInt(-(2n ** 63n), 2n ** 64n - 1n).map(String)}, ${fc.integer()}]`,
  )
  .filter((text) => !/e\+?308/.test(text))
  .map(literal);

export function randomValues(isMysql: boolean): [type: string, literals: fc.Arbitrary<string>][] {
  type Column = [string, fc.Arbitrary<string>];
  const integers = Object.entries({ tinyint: 8n, smallint: 16n, mediumint: 24n, int: 32n, bigint: 64n });
  const decimals = [
    [1, 0],
    [9, 9],
    [10, 1],
    [18, 9],
    [20, 3],
    [38, 11],
    [65, 0],
    [65, 30],
  ] as const;
  const groups = fc.array(fc.constantFrom('0', '0', '0', '1', 'ffff', 'a0b'), { minLength: 8, maxLength: 8 });
  const uuid = fc.uuid({ version: [1, 4, 6, 7] });
  const own: Column[] = isMysql
    ? [
        ['json', randomJson],
        ['json', sql`json_array(${hex(200)}, ${sign}${digits(12)}.${digits(11)})`],
      ]
    : [
        ['uuid', uuid.map(literal)],
        ['inet6', groups.map((parts) => literal(parts.join(':')))],
      ];
  return [
    ...integers.flatMap(([type, bits]): Column[] => [
      [type, fc.bigInt(-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n).map(String)],
      [`${type} unsigned`, fc.bigInt(0n, 2n ** bits - 1n).map(String)],
    ]),
    ...[3n, 8n, 33n, 49n, 64n].map((bits): Column => [`bit(${bits})`, fc.bigInt(0n, 2n ** bits - 1n).map(String)]),
    ...decimals.map(([precision, scale]): Column => [
      `decimal(${precision},${scale})`,
      sql`'${sign}${digits(precision - scale)}.${digits(scale)}'`,
    ]),
    [
      'float',
      fc.oneof(
        fc.float({ noNaN: true, noDefaultInfinity: true }).map((value) => value.toExponential()),
        double,
      ),
    ],
    ['double', double],
    ['date', sql`'${day}'`],
    ...[0, 1, 2, 3, 4, 5, 6].flatMap((precision): Column[] => [
      [`time(${precision})`, sql`'${sign}${integer(0, 837)}:${clock}'`],
      [`datetime(${precision})`, sql`'${day} ${integer(0, 22)}:${clock}'`],
      [`timestamp(${precision}) null`, sql`from_unixtime(${integer(1, 2 ** 31 - 2)}.${digits(6)})`],
    ]),
    ['binary(9)', hex(9)],
    ['blob', hex(400)],
    ['varchar(300)', fc.string({ unit: 'binary', maxLength: 200, size: 'max' }).map(literal)],
    ...own,
  ];
}
