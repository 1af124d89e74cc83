import { raw, sql, type Run, type Statement } from './statement.ts';

export interface Admission {
  readonly id: string;
  /** Letters, digits, `-` and `_` only. */
  readonly keyHash: string;
}

/** `held`: new, but earlier events of its key wait among the dead letters. */
export type Verdict = 'new' | 'held' | 'repeat';

/** Comes after the ids are recorded, and so sees what was parked by a transaction that the recording waited for. */
export async function verdictsOf(
  run: Run,
  schema: Statement,
  consumer: string,
  events: readonly Admission[],
  isNew: readonly boolean[],
): Promise<Verdict[]> {
  const hashes = [...new Set(events.map((event) => event.keyHash))];
  const rows = await run(sql`
    SELECT DISTINCT key_hash AS hash FROM ${schema}.dead_letters
    WHERE consumer = ${consumer} AND key_hash IN (${raw(hashes.map((hash) => `'${hash}'`).join())})`);
  const held = new Set(rows.map((row) => row.hash));
  return events.map(({ keyHash }, at) => (!isNew[at] ? 'repeat' : held.has(keyHash) ? 'held' : 'new'));
}
