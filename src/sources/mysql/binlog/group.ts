import type { Transaction } from '../../../change/change.ts';
import type { Gtid } from '../gtids.ts';
import { EventType, readQuery, type Event, type Opening } from './event.ts';
import type { Place } from './place.ts';
import { Spool } from './spool.ts';

/** Where a streamed transaction starts. */
export function startOf(transaction: Transaction): Place {
  return transaction.binlog as Transaction['binlog'] & Place;
}

/** The events under one GTID. */
export class Group {
  readonly gtid: Gtid;
  readonly time: number;
  readonly spool: Spool = new Spool();
  begun: boolean;
  thread: number | undefined;
  /** How it ended. The last three are XA's two phases, and come with an `xid`. */
  outcome: 'commit' | 'rollback' | 'prepare' | 'commit prepared' | 'rollback prepared' = 'commit';
  xid: string = '';
  readonly #start: Place;
  readonly #serverId: number;
  /** The savepoints that it rolled back to. */
  #undone: Set<string> | undefined;

  constructor({ gtid, time, begun }: Opening, start: Place, serverId: number) {
    this.gtid = gtid;
    this.time = time;
    this.begun = begun;
    this.#start = start;
    this.#serverId = serverId;
  }

  get concludesXa(): boolean {
    return this.outcome === 'commit prepared' || this.outcome === 'rollback prepared';
  }

  transaction(): Transaction {
    const binlog = {
      file: this.#start.file,
      offset: this.#start.offset,
      serverId: this.#serverId,
      thread: this.thread,
    };
    return { id: this.gtid.text, commit: this.gtid.text, time: this.time, binlog };
  }

  addStatement(event: Event, text: string): void {
    const savepoint = readSavepoint(text);
    if (savepoint?.isRollback) (this.#undone ??= new Set()).add(savepoint.name);
    this.spool.add(event);
  }

  /** Its events, without those that a ROLLBACK TO took back. The server logs them if it cannot undo everything. */
  events(): Iterable<Event> {
    return this.#undone ? this.#surviving(this.#undone) : this.spool.events();
  }

  *#surviving(undone: Set<string>): Generator<Event> {
    const marks = new Map<string, number>();
    const holes: [number, number][] = [];
    let index = 0;
    for (const event of this.spool.events()) {
      const isQuery = event.type === EventType.query || event.type === EventType.compressedQuery;
      const savepoint = isQuery ? readSavepoint(readQuery(event).text.toString()) : undefined;
      if (savepoint?.isRollback) {
        // One that was set before the first write is not logged.
        const from = marks.get(savepoint.name) ?? 0;
        while (holes.length > 0 && holes.at(-1)![0] >= from) holes.pop();
        holes.push([from, index]);
      } else if (savepoint && undone.has(savepoint.name)) marks.set(savepoint.name, index);
      index++;
    }
    holes.reverse();
    index = 0;
    for (const event of this.spool.events()) {
      if (holes.length === 0 || index < holes.at(-1)![0]) yield event;
      if (index++ === holes.at(-1)?.[1]) holes.pop();
    }
  }
}

/** The server words these statements itself. Names are compared without case or accents. */
function readSavepoint(text: string): { name: string; isRollback: boolean } | undefined {
  const [, verb, quoted] = /^(SAVEPOINT|ROLLBACK TO) (.*)$/s.exec(text) ?? [];
  if (!quoted) return undefined;
  const name = quoted.replace(/[`"]/g, '').normalize('NFD').replace(/\p{M}/gu, '').toLowerCase();
  return { name, isRollback: verb !== 'SAVEPOINT' };
}
