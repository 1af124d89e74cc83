import { startOpenSearch } from '../../test/servers/opensearch.ts';
import { owned } from '../../test/support/clean-up.ts';
import { faultyProxy } from '../../test/support/faulty-proxy.ts';
import { asRow, compareRows, parseJson } from '../check/rows.ts';
import { linkFaults, serverFaults, type Fault } from '../fault.ts';
import { KEYED_TABLES } from '../schema.ts';
import type { Target } from '../stage.ts';

/** An index for each table, and one for a view that joins them. */
export async function search(): Promise<Target> {
  const server = await owned(startOpenSearch());
  const link = await faultyProxy(server.url);
  const indexes = {
    items: {},
    scratch: {},
    pairs: { view: 'pairs', key: 'id', follows: { items: 'id', scratch: 'id' } },
  };

  const empty: Fault = {
    name: 'emptied sink: search index',
    weight: 3,
    needs: [server],
    copies: true,
    async inject(random, struck) {
      const behind = await fetch(`${server.url}/_alias/${random.pick(KEYED_TABLES)}`);
      const [index] = Object.keys((await behind.json()) as object);
      if (behind.ok && (await fetch(`${server.url}/${index}`, { method: 'DELETE' })).ok) struck();
    },
  };

  const [crash] = serverFaults('OpenSearch', () => server, [server]);
  return {
    sinks: { search: { type: 'elasticsearch', url: link.url, indexes } },
    faults: [...linkFaults('sink', link, 8), { ...crash!, weight: 1 }, empty],
    async check({ rows }) {
      const findings = [];
      for (const index of Object.keys(indexes)) {
        const response = await fetch(`${server.url}/${index}/_search?size=10000&allow_partial_search_results=false`);
        const text = await response.text();
        if (!response.ok) throw new Error(text);
        const actual = parseJson(text).hits.hits.map((hit: { _source: never }) => asRow(hit._source));
        findings.push(...compareRows(`search ${index}`, rows[index]!, actual));
      }
      return findings;
    },
  };
}
