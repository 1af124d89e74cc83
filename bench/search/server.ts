import { request } from 'undici';
import { startOpenSearch } from '../../test/servers/opensearch.ts';
import type { Bench } from '../shared/bench.ts';
import { OrdersChecksum } from '../shared/orders.ts';

export type BenchSearch = Awaited<ReturnType<typeof benchSearch>>;

/** One OpenSearch node, and the means to watch its indexes. */
export async function benchSearch(bench: Bench) {
  const { url, pid } = await bench.own(startOpenSearch({ jvm: ['-Xms2g', '-Xmx2g'] }));

  async function call(method: string, path: string, content?: object) {
    const body = Buffer.isBuffer(content) ? content : JSON.stringify(content);
    const response = await request(url + path, { method, body, headers: { 'content-type': 'application/json' } });
    const text = await response.body.text();
    if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${text}`);
    return JSON.parse(text);
  }

  return {
    url,
    pid,
    call,
    /** How many documents an index has been told to write or delete. Asking does not refresh it. */
    async operations(index: string): Promise<number> {
      const { indexing } = (await call('GET', `/${index}/_stats/indexing`))._all.primaries;
      return indexing.index_total + indexing.delete_total;
    },
    async checksum(index: string) {
      const checksum = new OrdersChecksum();
      await call('POST', `/${index}/_refresh`);
      let page = await call('POST', `/${index}/_search?scroll=1m`, { size: 10_000, sort: ['_doc'] });
      while (page.hits.hits.length > 0) {
        for (const { _source } of page.hits.hits) checksum.add(_source);
        page = await call('POST', '/_search/scroll', { scroll: '1m', scroll_id: page._scroll_id });
      }
      return checksum;
    },
    /** So that its merges do not fall into a later turn. */
    drop: (index: string) => call('DELETE', `/${index}-1`),
  };
}
