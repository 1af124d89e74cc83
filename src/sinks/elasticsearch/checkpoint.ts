import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import type { CheckpointStore, Records } from '../../change/sink.ts';
import { fencedError, guardItem, lostAlias, sendBulk } from './bulk-request.ts';
import { pathOf, type Cluster } from './cluster.ts';

const PAGE_SIZE = 1000;

interface Page {
  readonly hits: { readonly hits: readonly { readonly _source: { name: string; text: string } }[] };
}

/** A hidden index, with a document for each record. */
export class Checkpoint implements CheckpointStore {
  readonly index: string;
  readonly #cluster: Cluster;
  /** For those who write with no claim. */
  readonly #openAlias: string;

  constructor(cluster: Cluster, { name, sinkName }: FlowContext) {
    this.#cluster = cluster;
    this.index = `tailrace.${name}.${sinkName}`;
    this.#openAlias = `${this.index}@open`;
  }

  async create(): Promise<void> {
    const path = pathOf(this.index);
    if (await this.#cluster.attempt([404], 'GET', `${path}/_alias`)) return;
    await this.#cluster.attempt(['resource_already_exists_exception'], 'PUT', path, {
      json: {
        settings: { number_of_shards: 1, auto_expand_replicas: '0-1', hidden: true, refresh_interval: '30s' },
        mappings: { dynamic: false, properties: { name: { type: 'keyword' } } },
        aliases: { [this.#openAlias]: { is_hidden: true } },
      },
    });
  }

  async read(prefix: string): Promise<Map<string, string>> {
    const records = new Map<string, string>();
    const path = pathOf(this.index);
    if (!(await this.#cluster.attempt(['index_not_found_exception'], 'POST', `${path}/_refresh`))) return records;
    for (let last: string | undefined; ;) {
      const { hits } = await this.#cluster.call<Page>('POST', `${path}/_search`, {
        json: { query: { prefix: { name: prefix } }, sort: ['name'], size: PAGE_SIZE, search_after: last && [last] },
      });
      for (const { _source } of hits.hits) records.set((last = _source.name), _source.text);
      if (hits.hits.length < PAGE_SIZE) return records;
    }
  }

  async write(records: Records): Promise<void> {
    await this.create();
    await this.writeThrough(this.#openAlias, records);
  }

  async writeThrough(alias: string, records: Records): Promise<void> {
    const items = Object.entries(records).map(([name, text]) => {
      const target = { _id: `record:${name}` };
      const lines = text === null ? [{ delete: target }] : [{ index: target }, { name, text }];
      return lines.map((line) => `${JSON.stringify(line)}\n`).join('');
    });
    const needsGuard = Object.values(records).every((text) => text === null);
    const failures = await sendBulk(this.#cluster, alias, items.join('') + (needsGuard ? guardItem(alias) : ''));
    if (!failures) {
      throw new TailraceError('setup', 'The search server refuses the checkpoint as too large.', {
        remedy: 'Raise http.max_content_length, or the limit of the proxy in front of it.',
      });
    }
    const [failure] = failures;
    if (failure) throw lostAlias(failure) ? fencedError() : this.#cluster.error(failure.status, failure.fault);
  }
}
