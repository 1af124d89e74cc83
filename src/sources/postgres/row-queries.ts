import { NULL, Row, UNSENT } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { Wire } from '../../clients/postgres-wire.ts';
import { connect, identifier } from '../../clients/postgres.ts';
import { int32BE } from '../../formats/fixed-width.ts';
import type { Definition } from './definition.ts';

/** Rows must come in block order, and a lock that is not granted soon must not look like a dead server. */
const SETTINGS = `SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0; SET enable_seqscan = off;
  SET jit = off; SET lock_timeout = '30s'`;
const SILENCE_MS = 120_000;

/** Connections for reading rows, one for each query that is under way. */
export class WirePool {
  readonly #url: string;
  readonly #open = new Set<Wire>();
  readonly #idle: Wire[] = [];
  #closed = false;

  constructor(url: string) {
    this.#url = url;
  }

  async take(): Promise<Wire> {
    for (let idle; (idle = this.#idle.pop()); this.#open.delete(idle)) if (!idle.failed) return idle;
    const wire = new Wire(await connect(this.#url), this.#url, SILENCE_MS);
    this.#open.add(wire);
    if (this.#closed) this.close();
    await wire.query(SETTINGS);
    return wire;
  }

  give(wire: Wire): void {
    this.#idle.push(wire);
  }

  close(): void {
    this.#closed = true;
    for (const wire of this.#open) wire.fail(new Error('the connection was closed'));
  }
}

/** Reads the rows of a result. A column that was not selected is unsent. */
export class CellReader {
  /** Where the last row's columns ended. */
  end: number = 0;
  readonly #present: readonly boolean[];

  constructor(present: readonly boolean[]) {
    this.#present = present;
  }

  read(bytes: Buffer, at: number): Row {
    const present = this.#present;
    const row = new Row(bytes, present.length);
    for (let column = 0; column < present.length; column++) {
      if (!present[column]) {
        row.set(column, UNSENT);
        continue;
      }
      const length = int32BE(bytes, at);
      at += 4;
      if (length < 0) row.set(column, NULL);
      else row.set(column, at, (at += length));
    }
    this.end = at;
    return row;
  }
}

/** Selects a layout's columns from the table as it is now, but for those that have changed. */
export class Projection extends CellReader {
  /** For a table with the alias `t`. Each column is followed by a comma. */
  readonly columns: string;

  constructor(table: Table, live: Definition) {
    const byId = new Map(live.columns.map((column) => [String(column.number), column]));
    const sources = table.columns.map(({ id, type }) =>
      byId.get(id)?.type.kind === type.kind ? byId.get(id) : undefined,
    );
    super(sources.map((source) => source !== undefined));
    this.columns = sources.map((source) => (source ? `t.${identifier(source.name)}, ` : '')).join('');
  }
}

/** The text of a result cell that is not NULL. */
export function cellText(bytes: Buffer, at: number): string {
  return bytes.toString('utf8', at + 4, at + 4 + int32BE(bytes, at));
}
