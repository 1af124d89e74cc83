import * as z from 'zod';
import type { CheckpointStore } from '../../change/sink.ts';
import type { RowChange } from './row-change.ts';

export const options = z.strictObject({
  type: z.literal('custom'),
  /** Gets changes in order, one call at a time. They are acknowledged once it resolves, and may repeat after a crash. */
  write: z.custom<(changes: RowChange[]) => Promise<void> | void>(
    (value) => typeof value === 'function',
    'must be a function',
  ),
  /** A folder, or a store of your own. */
  checkpoint: z
    .union([
      z.string(),
      z.custom<CheckpointStore>((value) => value instanceof Object && 'read' in value && 'write' in value),
    ])
    .default('.tailrace'),
});

export type Options = z.infer<typeof options>;
