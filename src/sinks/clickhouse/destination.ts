import type { Change } from '../../change/change.ts';
import { messageOf, TailraceError } from '../../change/error.ts';
import { changesKey } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import { qualifiedName } from '../../change/table.ts';
import { Block } from './block.ts';
import { exceptionCode, type ClickHouse } from './client.ts';
import { fitHistory, HISTORY_COLUMNS, historyName } from './history-table.ts';
import { DELETED, VERSION } from './names.ts';
import type { Ownership } from './ownership.ts';
import type { StateTable } from './state-table.ts';

/** A broken constraint, or `throwIf` in a materialized view. The message quotes the values to blame. */
const ROW_FAULTS = [469, 395];

/** Where one source table's changes go, and those that are waiting to. */
export class Destination {
  readonly state: StateTable;
  readonly #client: ClickHouse;
  readonly #ownership: Ownership;
  readonly #rows: Block;
  readonly #history: Block | undefined;

  constructor(
    client: ClickHouse,
    ownership: Ownership,
    state: StateTable,
    historyTypes: readonly string[] | undefined,
  ) {
    const { table } = state;
    this.state = state;
    this.#client = client;
    this.#ownership = ownership;
    this.#rows = new Block(client.table(state.name), table, state.types, [VERSION, DELETED]);
    this.#history =
      historyTypes && new Block(client.table(historyName(table)), table, historyTypes, Object.keys(HISTORY_COLUMNS));
  }

  get #size(): number {
    return this.#rows.size + (this.#history?.size ?? 0);
  }

  /** Returns how many bytes it took. */
  add(change: Change): number {
    const sizeBefore = this.#size;
    const { before, after } = change;
    if (before && (!after || changesKey(change))) this.#addRow(before, 'delete', change);
    if (after) this.#addRow(after, change.op, change);
    return this.#size - sizeBefore;
  }

  /** Takes the waiting rows at once, and returns what sends them. */
  take(): () => Promise<void> {
    const inserts = [this.#rows, this.#history].map((block) => block?.take((request) => this.#insert(request)));
    return async () => {
      await this.#makeRoom();
      for (const insert of inserts) await insert?.();
      await this.state.noteFilled();
    };
  }

  #addRow(row: Row, op: string, change: Change): void {
    const version = this.#ownership.versions.next();
    // Cells stay unsent only if the row has left its key since.
    this.#rows.addState(row, version, op === 'delete' || !row.isWhole());
    this.#history?.addEvent(row, version, op, change);
  }

  async #makeRoom(): Promise<void> {
    const misfits = [...new Set([...this.#rows.misfits, ...(this.#history?.misfits ?? [])])];
    if (misfits.length === 0) return;
    const { table } = this.state;
    await this.#ownership.altering(this.state.name, async () => {
      if (this.#history) await fitHistory(this.#client, table, misfits);
      await this.state.turnToText(misfits);
    });
    const names = misfits.map(({ name }) => name).join(', ');
    throw new TailraceError(
      'unavailable',
      `${qualifiedName(table)} has a value that ClickHouse would change, so ${names} became String and is copied again.`,
    );
  }

  async #insert(request: Buffer): Promise<void> {
    try {
      await this.#client.insert(request);
    } catch (cause) {
      if (!ROW_FAULTS.includes(exceptionCode(cause)!)) throw cause;
      const { table } = this.state;
      const line = /at row (\d+)/.exec(messageOf(cause))?.[1];
      const cells = line && request.toString().split('\n')[Number(line)]?.split('\t');
      const key = cells
        ? ` (${table.key.map((at) => `${table.columns[at]!.name}=${cells[at]?.slice(0, 200)}`).join(', ')})`
        : '';
      throw new TailraceError(
        'rejected',
        `The warehouse rejected a row of ${qualifiedName(table)}${key}: ${messageOf(cause)}`,
        {
          cause,
          remedy: 'Drop or change the constraint or the view that refuses it.',
        },
      );
    }
  }
}
