import { sharedElasticsearch } from '../servers/elasticsearch.ts';
import { sharedOpenSearch } from '../servers/opensearch.ts';
import { cleanUp, uniqueName } from '../support/index.ts';

export const searchProducts = [
  ['OpenSearch', sharedOpenSearch],
  ['Elasticsearch', sharedElasticsearch],
] as const;

/** A reader's view of a server. Indexes that have `name` in theirs are deleted when the test ends. */
export async function searchServer(server = sharedOpenSearch, name = uniqueName('shop')) {
  const { url } = await server();
  const call = async (method: string, path: string, body?: unknown) => {
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(url + path, { method, headers, body: body ? JSON.stringify(body) : null });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${text}`);
    return JSON.parse(text);
  };
  const indexes = async () => Object.keys(await call('GET', `/*${name}*/_settings?expand_wildcards=all`)).toSorted();
  cleanUp(async () => {
    const made = await indexes();
    if (made.length > 0) await call('DELETE', `/${made.join()}`);
  });
  /** What a search finds, with no refresh. */
  const search = async (index: string, query: object = { match_all: {} }) => {
    const { hits } = await call('POST', `/${index}/_search`, { query, size: 10_000 });
    const documents = (hits.hits as { _source: Record<string, unknown> }[]).map(({ _source }) => _source);
    return documents.toSorted((a, b) => Number(a.id) - Number(b.id));
  };
  /** The index behind an alias. */
  const behind = async (alias: string) => Object.keys(await call('GET', `/${alias}`))[0]!;
  return { url, name, sink: { type: 'elasticsearch', url }, call, indexes, search, behind };
}
