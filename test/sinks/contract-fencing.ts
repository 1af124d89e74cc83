// Through the sink's own interface, since only there can a test decide that the older write comes last.
import { expect } from 'vitest';
import { type Change, copyTransaction, stateChange } from '../../src/change/change.ts';
import { isTransient } from '../../src/change/error.ts';
import { silentLogger } from '../../src/change/logger.ts';
import { type Cell, Row } from '../../src/change/row.ts';
import { select } from '../../src/change/selection.ts';
import type { Claim, Sink } from '../../src/change/sink.ts';
import type { ColumnType, Table } from '../../src/change/table.ts';
import { cleanUp } from '../support/index.ts';
import type { ContractTarget } from './contract.ts';

export const column = (name: string, type: ColumnType, nativeType: string) => ({
  name,
  id: name,
  type,
  nativeType,
  builtIn: true,
  nullable: name !== 'id',
  generated: false,
});

export const items: Table = {
  dialect: 'postgresql',
  database: 'shop',
  schema: 'public',
  name: 'items',
  columns: [column('id', { kind: 'integer', bits: 32 }, 'integer'), column('title', { kind: 'text' }, 'text')],
  key: [0],
  oldRow: 'key',
};

export const state = (op: 'read' | 'delete', cells: Cell[], table = items) =>
  stateChange(op, table, Row.of(cells), copyTransaction(), 0);

/** The sink that this entry of a config stands for, outside any pipeline. */
export async function bareSink(name: string, config: ContractTarget['sink']): Promise<Sink> {
  const { options } = await import(`../../src/sinks/${config.type}/options.ts`);
  const { createSink } = await import(`../../src/sinks/${config.type}/index.ts`);
  const context = { name, sinkName: 'out', selection: select('public'), log: silentLogger };
  const sink: Sink = createSink(options.parse(config), context);
  cleanUp(() => sink.close());
  return sink;
}

export async function deliver(claim: Claim, changes: Change[], position: string) {
  const written = claim.write(changes, false);
  claim.hurry?.();
  await written;
  await claim.settle?.();
  await claim.save({ position });
}

export async function expectOlderClaimFenced(name: string, target: ContractTarget) {
  const own = async (previous?: Table) => {
    const claim = await (await bareSink(name, target.sink)).claim(['log']);
    cleanUp(() => claim.release());
    await claim.prepare(items, previous);
    return claim;
  };
  const older = await own();
  await deliver(older, [state('read', ['1', 'first']), state('read', ['2', 'first'])], 'first');
  const newer = await own(items);
  await deliver(newer, [state('read', ['1', 'new']), state('delete', ['2', undefined])], 'new');

  const late = deliver(older, [state('read', ['1', 'old']), state('read', ['2', 'old'])], 'old');
  await expect(late).rejects.toSatisfy(isTransient);
  await newer.settle?.();
  expect((await target.rows()).map(({ id, title }) => [Number(id), title])).toEqual([[1, 'new']]);
  expect((await (await bareSink(name, target.sink)).store.read('position')).get('position')).toBe('new');
}
