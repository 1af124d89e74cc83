import { expect, test } from 'vitest';
import { judgeSink } from '../../src/app/status/sink-status.ts';

test.each([
  [true, 'Run "tailrace backfill out public.items".'],
  [false, 'Give the sink a new name and an empty target, to fill it from the topics again.'],
])('status advises a backfill only where there is a database to copy from (%s)', (canCopy, remedy) => {
  const stale = [{ table: 'public.items', reason: 'its key changed' }];
  const saved = { positions: {}, lags: new Map(), stamp: '', tables: 1, copies: [], stale };
  const { problems } = judgeSink({
    name: 'out',
    type: 'postgres',
    progress: { value: { ...saved, error: undefined, verification: undefined } },
    backlog: { value: { owned: true } },
    error: undefined,
    maxLagSeconds: 60,
    canCopy,
  });
  expect(problems).toMatchObject([{ remedy }]);
});
