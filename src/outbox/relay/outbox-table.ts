import { parseHeaders, type Message } from '../message.ts';
import type { CatalogColumn } from '../sql/dialect.ts';
import { join, raw, sql, type Statement } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';
import type { Mapping } from './mapping.ts';

/** A power of two. Relays of different releases must agree on it. */
export const SHARDS = 64;
const BATCH_BYTES = 32_000_000;
const PRUNE_ROWS = 2000;
const TEXT = 't';
const HEX = 'x';

/** A row of the table. */
export interface Entry extends Message {
  readonly ref: string;
}

export interface Page {
  readonly entries: readonly (Entry & { readonly place: string })[];
  /** Whether more rows may follow. */
  readonly full: boolean;
}

/** The statements on an outbox table, ours or the user's. */
export class OutboxTable {
  readonly store: Store;
  readonly mapping: Mapping;
  /** `schema.name` */
  readonly name: string;
  readonly table: Statement;
  readonly pending: Statement;
  /** Rows are read in the order of this column. */
  readonly order: CatalogColumn;
  /** Whether that is the primary key, only for want of a column that tells the order. */
  readonly unordered: boolean;
  readonly #retentionMs: number | undefined;
  /** How many rows fitted in memory at the size last seen. */
  #fitting = Infinity;

  constructor(
    store: Store,
    mapping: Mapping,
    options: { order?: CatalogColumn | undefined; retentionMs?: number | undefined } = {},
  ) {
    const { quote } = store.dialect;
    this.store = store;
    this.mapping = mapping;
    this.name = `${mapping.schema}.${mapping.name}`;
    this.table = raw(`${quote(mapping.schema)}.${quote(mapping.name)}`);
    this.pending = mapping.publishedAt ? sql`${this.column(mapping.publishedAt)} IS NULL` : raw('true');
    const order = options.order ?? mapping.sequence ?? mapping.createdAt;
    this.order = order ?? mapping.ref;
    this.unordered = !order;
    this.#retentionMs = options.retentionMs;
  }

  column({ name }: CatalogColumn): Statement {
    return raw(this.store.dialect.quote(name));
  }

  now(ms = 0): Statement {
    return this.mapping.own ? this.store.dialect.now(ms) : this.store.dialect.localNow(ms);
  }

  inShards(shards: readonly number[]): Statement {
    if (shards.length === SHARDS) return raw('true');
    return sql`${this.store.dialect.shard(this.column(this.mapping.key), SHARDS)} IN (${join(shards)})`;
  }

  /** The first rows that match, in order: at most `limit`, and fewer if they are large. */
  async read(where: Statement, limit: number): Promise<Page> {
    const { dialect, run } = this.store;
    const { ref, id, aggregate, key, type, payloads, headers } = this.mapping;
    const rows = Math.min(limit, this.#fitting);
    const text = (column: CatalogColumn): Statement => this.#text(column);
    const measured = payloads.map((column) => (column.kind === 'bytes' ? this.column(column) : text(column)));
    const size = sql`COALESCE(${join(measured.map((value) => sql`octet_length(${value})`))})`;
    // A letter says what follows. A payload that would not fit if all were as large gives only its size.
    const forms = payloads.map((column) => {
      const marked = dialect.concat(raw(column.kind === 'bytes' ? `'${HEX}'` : `'${TEXT}'`), text(column));
      return sql`WHEN ${this.column(column)} IS NOT NULL THEN ${marked}`;
    });
    const tooLarge = rows === 1 ? raw('false') : sql`${size} > ${Math.floor(BATCH_BYTES / rows)}`;
    const payload = sql`CASE WHEN ${tooLarge} THEN ${dialect.text(size)} ${join(forms, ' ')} END`;
    const cells = [ref, id, aggregate, key, type]
      .map(text)
      .concat(payload, headers ? dialect.text(this.column(headers)) : raw('NULL'));
    if (this.order !== ref) cells.push(text(this.order));
    const order = join([...new Set([this.order, ref])].map((column) => sql`event.${this.column(column)}`));
    const values = await dialect.first(run, rows, cells, sql`${this.table} event WHERE ${where} ORDER BY ${order}`);

    const entries: Page['entries'][number][] = [];
    for (let at = 0; at < values.length; at += cells.length) {
      const marked = values[at + 5] ?? null;
      if (marked !== null && marked[0] !== TEXT && marked[0] !== HEX) {
        this.#fitting = Math.max(1, Math.floor(BATCH_BYTES / Number(marked)));
        return at === 0 ? this.read(where, limit) : { entries, full: true };
      }
      entries.push({
        ref: values[at]!,
        id: values[at + 1] ?? values[at]!,
        aggregate: values[at + 2] ?? '',
        key: values[at + 3] ?? null,
        type: values[at + 4] ?? '',
        payload: marked?.[0] === HEX ? Buffer.from(marked.slice(1), 'hex') : (marked?.slice(1) ?? null),
        headers: parseHeaders(values[at + 6] ?? null),
        place: values[this.order === ref ? at : at + 7]!,
      });
    }
    this.#fitting *= 2;
    return { entries, full: entries.length === rows };
  }

  /** All the rows that match, in order; first those that have no place in it. */
  async *pages(where: Statement, limit: number): AsyncGenerator<readonly Entry[]> {
    const { ref } = this.mapping;
    for (const isPlaced of this.order === ref ? [true] : [false, true]) {
      const scope = sql`${where} AND ${this.column(this.order)} IS ${raw(isPlaced ? 'NOT NULL' : 'NULL')}`;
      for (let rest: Statement | undefined = raw('true'); rest;) {
        const { entries, full }: Page = await this.read(sql`${scope} AND ${rest}`, limit);
        if (entries.length > 0) yield entries;
        rest = full ? this.#after(entries.at(-1)!, isPlaced && this.order !== ref) : undefined;
      }
    }
  }

  /** The broker has these rows. */
  async settle(refs: readonly string[]): Promise<void> {
    if (refs.length === 0) return;
    const { dialect, run } = this.store;
    const { own, publishedAt, ref } = this.mapping;
    const marks = publishedAt && (!own || this.#retentionMs !== undefined);
    const mark = marks ? sql`${this.column(publishedAt)} = ${this.now()}` : undefined;
    await run(dialect.change(this.table, ref, refs, mark));
  }

  /** Deletes some published rows that are past their retention. Resolves to whether there may be more. */
  async prune(): Promise<boolean> {
    const { publishedAt, ref } = this.mapping;
    if (!publishedAt || this.#retentionMs === undefined) return false;
    const where = sql`${this.column(publishedAt)} < ${this.now(-this.#retentionMs)}`;
    return this.store.dialect.changeSome(this.store.run, {
      table: this.table,
      key: this.column(ref),
      where,
      limit: PRUNE_ROWS,
    });
  }

  /** Matches the rows that are pending now, and few that come later. */
  async backlog(): Promise<Statement> {
    const order = this.column(this.order);
    const [last] = await this.store.run(sql`
      SELECT ${this.#text(this.order)} AS place FROM ${this.table} event
      WHERE ${this.pending} AND ${order} IS NOT NULL ORDER BY event.${order} DESC LIMIT 1`);
    const placed = last ? this.placed('<=', last.place!) : raw('false');
    return sql`${this.pending} AND (${placed}${this.order.counts ? raw('') : sql` OR ${order} IS NULL`})`;
  }

  /** The refs of those entries whose rows match. */
  async refsWhere(entries: readonly Entry[], where: Statement): Promise<Set<string>> {
    const { ref } = this.mapping;
    const among = this.store.dialect.among(
      ref,
      entries.map((entry) => entry.ref),
    );
    const rows = await this.store.run(
      sql`SELECT ${this.#text(ref)} AS ref FROM ${this.table} WHERE ${among} AND ${where}`,
    );
    return new Set(rows.map((row) => row.ref!));
  }

  /** Compares each row's place in the order with one that was read before. */
  placed(comparison: '>' | '=' | '<=', place: string): Statement {
    return sql`${this.column(this.order)} ${raw(comparison)} ${this.store.dialect.value(this.order, place)}`;
  }

  async has(where: Statement): Promise<boolean> {
    return (await this.store.run(sql`SELECT '' AS one FROM ${this.table} WHERE ${where} LIMIT 1`)).length > 0;
  }

  async countPending(): Promise<number> {
    const { dialect, run } = this.store;
    const [row] = await run(
      sql`SELECT ${dialect.text(sql`count(*)`)} AS total FROM ${this.table} WHERE ${this.pending}`,
    );
    return Number(row!.total);
  }

  /** The age of the oldest pending row, if the table tells. */
  async oldestAgeMs(): Promise<number | undefined> {
    const { dialect, run } = this.store;
    if (!this.mapping.createdAt) return undefined;
    const age = sql`${dialect.epochMs(this.now())} - ${dialect.epochMs(this.column(this.mapping.createdAt))}`;
    const [row] = await run(sql`
      SELECT ${dialect.text(age)} AS age FROM ${this.table} event WHERE ${this.pending}
      ORDER BY event.${this.column(this.order)} LIMIT 1`);
    return row?.age ? Math.max(0, Number(row.age)) : undefined;
  }

  #after({ place, ref }: Page['entries'][number], byPlace: boolean): Statement {
    const later = sql`${this.column(this.mapping.ref)} > ${this.store.dialect.value(this.mapping.ref, ref)}`;
    return byPlace ? sql`(${this.placed('>', place)} OR ${this.placed('=', place)} AND ${later})` : later;
  }

  #text(column: CatalogColumn): Statement {
    const { dialect } = this.store;
    return column.kind === 'bytes' ? dialect.hex(this.column(column)) : dialect.text(this.column(column));
  }
}
