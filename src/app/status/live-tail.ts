import type { Change, Operation } from '../../change/change.ts';
import { qualifiedName } from '../../change/table.ts';
import type { Flow } from '../../pipeline/flow.ts';

const LENGTH = 30;
const MAX_CELLS = 24;
const MAX_CELL_BYTES = 120;
/** It takes at most `LENGTH` changes in this time, however many flow. */
const WINDOW_MS = 1000;
/** It stops listening when nobody has looked for this long. */
const ATTENTION_MS = 5000;

export interface TailEntry {
  readonly number: number;
  /** Milliseconds since 1970. */
  readonly time: number;
  readonly op: Operation;
  readonly table: string;
  /** `old` is there only if it differs. */
  readonly cells: readonly { readonly name: string; readonly value: string | null; readonly old?: string | null }[];
}

/** A sample of the latest changes on their way to one sink, taken only while somebody looks. */
export class LiveTail {
  readonly #flow: Flow;
  readonly #showsValues: boolean;
  #entries: TailEntry[] = [];
  #count = 0;
  #lookedAt = 0;
  #windowEnd = 0;
  #room = 0;

  constructor(flow: Flow, showsValues: boolean) {
    this.#flow = flow;
    this.#showsValues = showsValues;
  }

  /** The newest first. */
  read(): readonly TailEntry[] {
    this.#lookedAt = performance.now();
    this.#flow.listeners.add(this.#sample);
    return this.#entries;
  }

  readonly #sample = (changes: readonly Change[]): void => {
    const now = performance.now();
    if (now - this.#lookedAt > ATTENTION_MS) return void this.#flow.listeners.delete(this.#sample);
    if (now > this.#windowEnd) [this.#windowEnd, this.#room] = [now + WINDOW_MS, LENGTH];
    if (this.#room === 0) return;
    const taken = changes.slice(-this.#room).map((change) => this.#entryOf(change));
    this.#room -= taken.length;
    this.#entries = [...taken.reverse(), ...this.#entries].slice(0, LENGTH);
  };

  #entryOf({ op, table, before, after, transaction }: Change): TailEntry {
    const columns = this.#showsValues ? table.columns.slice(0, MAX_CELLS) : [];
    const cells = columns.flatMap(({ name }, column) => {
      const [old, value] = [after && before, after ?? before].map((row) => shorten(row?.slice(column)));
      if (value === undefined) return [];
      return [old === undefined || old === value ? { name, value } : { name, value, old }];
    });
    return { number: ++this.#count, time: transaction.time / 1000, op, table: qualifiedName(table), cells };
  }
}

function shorten(cell: Buffer | null | undefined): string | null | undefined {
  if (!cell) return cell;
  if (cell.length <= MAX_CELL_BYTES) return cell.toString();
  return `${new TextDecoder().decode(cell.subarray(0, MAX_CELL_BYTES), { stream: true })}…`;
}
