import type { Transaction } from '../../change/change.ts';
import type { Origin, Position } from './position.ts';
import type { History } from './replication.ts';

/** Why a slot that stands at `confirmed` cannot go on from the checkpoint. The server would start wherever it can. */
export function gapBefore(saved: Position, origin: Origin, history: History, confirmed: string): string | undefined {
  if (saved.system !== origin.system || saved.database !== origin.database) return 'the source is another database now';
  if (saved.publication !== origin.publication) return 'the publication was dropped or replaced';
  if (BigInt(saved.lsn) > (history.ends.get(saved.timeline) ?? -1n)) {
    return 'the server was restored or failed over to a point before the checkpoint';
  }
  if (BigInt(confirmed) > BigInt(saved.lsn)) return 'the slot was dropped, lost its WAL or was moved on';
  return undefined;
}

/** A server restored from a disk image keeps its ids, and may have written other transactions up to the checkpoint. */
export function gapInReplay(saved: Position, confirmed: string, replayed: Transaction | undefined): string | undefined {
  const expected = saved.last && BigInt(saved.last.commit) >= BigInt(confirmed) ? saved.last : undefined;
  const same = expected?.commit === replayed?.commit.toString() && expected?.time === replayed?.time;
  return same ? undefined : 'the log before the checkpoint is not the one that was read';
}
