import type { Change, Transaction } from '../../change/change.ts';
import type { TailraceError } from '../../change/error.ts';
import { UNSENT, type Row } from '../../change/row.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { readQuery, type Event } from './binlog/event.ts';
import { asMalformed, impassable, malformed } from './binlog/input.ts';
import { RowsEvent, type Cell } from './binlog/rows.ts';
import { type Mapping, type Mappings } from './mappings.ts';
import type { Layouts } from './schema/layouts.ts';
import { effectsOf, replaced, type Effect } from './schema/statement.ts';
import { decodeText, type Charsets } from './values/charsets.ts';
import { Slab } from './values/slab.ts';

/** Gathers the changes of a batch from row events and statements. */
export class Changes {
  /** How many rows of the present transaction have been read, of any table. */
  ordinal: number = 0;
  readonly #layouts: Layouts;
  readonly #mappings: Mappings;
  readonly #charsets: Charsets;
  readonly #insertsOnly: boolean;
  readonly #slab: Slab = new Slab();
  #gathered: Change[] = [];
  #transaction!: Transaction;
  #alreadySent: number = 0;

  constructor(layouts: Layouts, mappings: Mappings, charsets: Charsets, insertsOnly: boolean) {
    this.#layouts = layouts;
    this.#mappings = mappings;
    this.#charsets = charsets;
    this.#insertsOnly = insertsOnly;
  }

  get count(): number {
    return this.#gathered.length;
  }

  /** Roughly the bytes of what has been gathered. */
  get size(): number {
    return this.#slab.size;
  }

  /** How many rows of the present transaction a resumed stream would have to pass over. */
  get rowsDone(): number {
    return Math.max(this.ordinal, this.#alreadySent);
  }

  take(): Change[] {
    const changes = this.#gathered;
    this.#gathered = [];
    this.#slab.size = 0;
    return changes;
  }

  begin(transaction: Transaction, alreadySent: number): void {
    this.#transaction = transaction;
    this.#alreadySent = alreadySent;
    this.ordinal = 0;
  }

  addRows(event: Event): void {
    try {
      this.#addRows(event);
    } catch (error) {
      throw asMalformed(error);
    }
  }

  #addRows(event: Event): void {
    const rows = new RowsEvent(event);
    const mapping = this.#mappings.get(rows.tableId);
    if (!mapping || rows.width !== (mapping.cells?.length ?? rows.width)) throw malformed('a row event');
    if (rows.cascades) this.#cascade(event, rows, mapping);
    const { cells } = mapping;
    if (!cells) return;

    const { op } = rows;
    const table = this.#insertsOnly && op !== 'insert' ? undefined : mapping.table;
    const transaction = this.#transaction;
    const { offset } = event;
    for (let rowInEvent = 0; !rows.isDone; rowInEvent++) {
      const ordinal = this.ordinal++;
      if (!table || ordinal < this.#alreadySent) {
        rows.image(cells, false);
        if (op === 'update') rows.image(cells, true);
        continue;
      }
      const before = op === 'insert' ? undefined : this.#row(rows, cells, table.columns.length, false);
      let after = op === 'delete' ? undefined : this.#row(rows, cells, table.columns.length, true, before);
      if (rows.isPartial) {
        after = before && after ? after.over(before) : after;
        if (!this.#isUsable(table, before, after)) continue;
      }
      this.#gathered.push({ op, table, before, after, transaction, ordinal, offset, rowInEvent });
    }
  }

  async addStatement(event: Event): Promise<void> {
    const { text, schema, collation, sqlMode } = readQuery(event);
    const sql = collation ? decodeText(await this.#charsets.ofCollation(collation), text) : text.toString();
    for (const effect of effectsOf(sql, schema, sqlMode)) this.#apply(effect, event.offset);
  }

  #apply(effect: Effect, offset: number): void {
    const layouts = this.#layouts;
    const transaction = this.#transaction;
    const within = (schema: string): Table[] =>
      layouts.all().flatMap(({ table }) => (layouts.scope.sameName(table.schema, schema) ? [table] : []));
    switch (effect.kind) {
      case 'alter':
        return layouts.alter(effect, transaction.id);
      case 'drop database':
        for (const table of within(effect.schema)) layouts.alter(replaced(table), transaction.id);
        return;
      case 'truncate': {
        const ordinal = this.ordinal++;
        const table = this.#insertsOnly ? undefined : layouts.get(effect.table)?.table;
        if (!table) return;
        this.#gathered.push({
          op: 'truncate',
          table,
          before: undefined,
          after: undefined,
          transaction,
          ordinal,
          offset,
        });
        return;
      }
      case 'write': {
        if (this.#insertsOnly && (effect.verb === 'UPDATE' || effect.verb === 'DELETE')) return;
        const captured = effect.tables.find((table) => layouts.get(table));
        if (captured) throw loggedAsText(effect.verb, qualifiedName(captured), transaction.id);
        // It may have reached a captured table through a view, a trigger, a function or a foreign key.
        const schemas = new Set(effect.tables.map(({ schema }) => schema));
        const descendants = effect.tables.flatMap((table) => layouts.descendants(table)).map(({ table }) => table);
        for (const table of [...[...schemas].flatMap(within), ...descendants]) {
          layouts.doubt(table, 'a write that may have reached it was logged as SQL text');
        }
      }
    }
  }

  #row(rows: RowsEvent, cells: readonly Cell[], width: number, isAfter: boolean, before?: Row): Row {
    rows.image(cells, isAfter, this.#slab, before);
    return this.#slab.finish(width);
  }

  /** A session may log less than the whole row, whatever the server's setting. */
  #isUsable(table: Table, before: Row | undefined, after: Row | undefined): boolean {
    const hasKey = (row: Row | undefined): boolean =>
      !row || (table.key.length > 0 ? table.key.every((column) => row.start(column) !== UNSENT) : row.isWhole());
    const isUsable = hasKey(before) && hasKey(after);
    if (!isUsable || after?.isWhole() === false) this.#layouts.doubt(table, 'a session logged only part of a row');
    return isUsable;
  }

  #cascade(event: Event, { op }: RowsEvent, mapping: Mapping): void {
    const descendants = op === 'delete' ? mapping.onDelete : mapping.onUpdate;
    if (descendants.length === 0 || (op === 'update' && !this.#changesReferenced(event, mapping))) return;
    const cause = op === 'delete' ? 'a delete from' : 'an update of';
    for (const table of descendants) this.#layouts.doubt(table, `${cause} ${mapping.name} may have cascaded into it`);
  }

  #changesReferenced(event: Event, { cells: readable, referenced }: Mapping): boolean {
    if (!readable || !referenced) return true;
    const { cells, width } = referenced;
    for (const rows = new RowsEvent(event); !rows.isDone;) {
      const before = this.#row(rows, cells, width, false);
      const after = this.#row(rows, cells, width, true);
      for (let column = 0; column < width; column++) {
        const [old, now] = [before.slice(column), after.slice(column)];
        if (now !== undefined && (old && now ? !old.equals(now) : old !== now)) return true;
      }
    }
    return false;
  }
}

function loggedAsText(verb: string, table: string, gtid: string): TailraceError {
  return impassable(
    `${verb} on ${table} was logged as SQL text, not as rows, in ${gtid}.`,
    'Run "SET GLOBAL binlog_format = ROW;", and reconnect the sessions that have another format.',
  );
}
