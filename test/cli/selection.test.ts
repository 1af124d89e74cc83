import { expect, test } from 'vitest';
import { checkConfig } from '../../src/app/check-config.ts';
import { contextOf } from '../../src/app/flows.ts';
import { silentLogger } from '../../src/change/logger.ts';
import { select } from '../../src/change/selection.ts';
import type { Table } from '../../src/change/table.ts';

const table = (schema: string, name: string) => ({ schema, name, columns: [{ name: 'id' }, { name: 'password' }] });
const [USERS, CARDS] = [table('public', 'users'), table('billing', 'cards')];
const SEARCH = {
  type: 'elasticsearch',
  url: 'http://localhost',
  indexes: { people: { view: 'people', key: 'id', follows: { users: 'id' } } },
};

/** A sink's selection, checked against the two tables as a source would do it. */
function checked(sink: object) {
  const config = checkConfig({
    name: 'shop',
    source: { url: 'postgres://localhost/shop' },
    sinks: { out: { type: 'postgres', url: 'postgres://localhost/reports', ...sink } },
  });
  const { selection } = contextOf(config, 'out', config.sinks.out, silentLogger);
  selection.check([USERS, CARDS].filter((each) => selection.includes(each)));
  return selection;
}

test.each(['password', 'user.password', 'users.pasword', 'pass*', '/password/', String.raw`/users\.password/`])(
  'the mistaken exclusion %s is refused, on a sink that narrows its tables too',
  (pattern) => {
    for (const sink of [{}, { tables: ['users'] }, SEARCH])
      expect(() => checked({ ...sink, exclude_columns: [pattern] })).toThrow(pattern);
  },
);

test.each(['billing.cards.password', 'later.*', '*.token', String.raw`/(?!public\.users\.).*/`])(
  'the exclusion %s may concern none of the tables of a sink',
  (pattern) => {
    expect(checked({ tables: ['users'], exclude_columns: [pattern] }).excludes(USERS, 'password')).toBe(false);
  },
);

test('an exclusion that starts with * holds in every schema', () => {
  const selection = checked({ exclude_columns: ['*.password'] });
  expect([USERS, CARDS].map((each) => selection.excludes(each, 'password'))).toEqual([true, true]);
  expect(checked({ exclude_columns: ['users.*word'] }).excludes(table('billing', 'users'), 'password')).toBe(false);
});

test("a sink may exclude a column of its view, which is checked once the view's columns are known", () => {
  const view = table('public', 'people');
  expect(() => checked({ ...SEARCH, exclude_columns: ['people.password'] }).checkColumns(view)).not.toThrow();
  const misspelt = checked({ ...SEARCH, exclude_columns: ['people.pasword'] });
  expect(() => misspelt.checkColumns(view)).toThrow('people.pasword');
});

test("a MySQL table's bare name in a sink's options is looked for in the URL's database, if it has one", () => {
  const items = (schema: string) => ({ dialect: 'mysql', database: schema, schema, name: 'items' }) as Table;
  expect(select('shop').names('items', items('shop'))).toBe(true);
  expect(select('shop').names('items', items('archive'))).toBe(false);
  expect(select('shop').names('archive.items', items('archive'))).toBe(true);
  expect(select('*').names('items', items('archive'))).toBe(true);
});
