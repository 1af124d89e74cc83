import type { Change } from '../../change/change.ts';
import type { Selection } from '../../change/selection.ts';
import type { Claim, Records, Target } from '../../change/sink.ts';
import type { Table } from '../../change/table.ts';
import { isCheckpointKey, type Checkpoint } from './checkpoint.ts';
import type { Connection } from './connection.ts';
import { KeyTemplate } from './key-template.ts';
import type { Options } from './options.ts';

export class CacheClaim implements Claim {
  readonly atomic = false;
  /** Deletes commute, so their order is of no account. */
  readonly concurrency = 4;
  readonly #connection: Connection;
  readonly #checkpoint: Checkpoint;
  readonly #keys: Options['keys'];
  readonly #selection: Selection;
  readonly #templates = new WeakMap<Table, KeyTemplate[]>();
  #runIds: Promise<string[]> | undefined;

  constructor(connection: Connection, checkpoint: Checkpoint, keys: Options['keys'], selection: Selection) {
    this.#connection = connection;
    this.#checkpoint = checkpoint;
    this.#keys = keys;
    this.#selection = selection;
  }

  async prepare(table: Table): Promise<Target> {
    const texts = this.#templatesOf(table).map(({ text }) => text);
    const runIds = await (this.#runIds ??= this.#connection.runIds());
    // The keys of a new template have gone without invalidation so far, so they are cleared as after a restart.
    return { identity: JSON.stringify([runIds, texts.toSorted()]), empty: false, truncates: true };
  }

  async write(changes: readonly Change[]): Promise<void> {
    const keys = new Set<string>();
    const truncated = new Set<KeyTemplate>();
    for (const { op, table, before, after } of changes) {
      for (const template of this.#templatesOf(table)) {
        if (op === 'truncate') truncated.add(template);
        const oldKey = before && template.keyOf(before);
        const newKey = after && template.keyOf(after);
        if (oldKey) keys.add(oldKey);
        if (newKey) keys.add(newKey);
      }
    }
    await this.#unlink([...keys]);
    for (const template of truncated) {
      for await (const found of this.#connection.scan(template.glob)) {
        await this.#unlink(found.filter((key) => template.fits(key)));
      }
    }
  }

  save(records: Records): Promise<void> {
    return this.#checkpoint.write(records);
  }

  async release(): Promise<void> {
    this.#connection.close();
  }

  #unlink(keys: readonly string[]): Promise<void> {
    return this.#connection.unlink(keys.filter((key) => !isCheckpointKey(key)));
  }

  #templatesOf(table: Table): KeyTemplate[] {
    let templates = this.#templates.get(table);
    if (!templates) {
      const texts = Object.entries(this.#keys).flatMap(([name, listed]) =>
        this.#selection.names(name, table) ? listed : [],
      );
      templates = texts.map((text) => new KeyTemplate(text, table));
      this.#templates.set(table, templates);
    }
    return templates;
  }
}
