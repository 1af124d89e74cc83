import { epochOf } from '../../change/version.ts';
import { JsonScanner } from '../../formats/json/scanner.ts';
import { pathOf, type Cluster } from './cluster.ts';

const KEEP_ALIVE = '10m';
const MOST_HITS = 5000;

export interface Search<Hit> {
  readonly body: object;
  /** How many hits a page may have. */
  readonly size?: number | undefined;
  /** Passes one hit. */
  readonly readHit: (json: JsonScanner) => Hit;
}

/** Every hit among what was written before the call, a page at a time. Scrolling is the one way both products share. */
export async function* scroll<Hit>(cluster: Cluster, index: string, search: Search<Hit>): AsyncGenerator<Hit[]> {
  const size = Math.min(search.size ?? MOST_HITS, MOST_HITS);
  await cluster.call('POST', `${pathOf(index)}/_refresh`);
  let bytes = await cluster.bytes(`${pathOf(index)}/_search`, {
    query: { scroll: KEEP_ALIVE },
    json: { ...search.body, sort: ['_doc'], size },
  });
  let id: string | undefined;
  try {
    for (;;) {
      const json = new JsonScanner(bytes);
      let hits: Hit[] = [];
      let failedShards = 0;
      json.members((name) => {
        if (name === '_scroll_id') id = json.string();
        else if (name === '_shards') readMember(json, 'failed', () => (failedShards = Number(json.scalar())));
        else if (name === 'hits') readMember(json, 'hits', () => (hits = json.items(() => search.readHit(json))));
        else json.skip();
      });
      if (failedShards > 0) throw cluster.error(503, { type: 'partial_result', reason: `A shard of ${index} failed.` });
      if (hits.length > 0) yield hits;
      if (hits.length < size) return;
      bytes = await cluster.bytes('/_search/scroll', { json: { scroll: KEEP_ALIVE, scroll_id: id } });
    }
  } finally {
    // Left alone, it expires.
    if (id) await cluster.call('DELETE', '/_search/scroll', { json: { scroll_id: id } }).catch(() => {});
  }
}

/** Versions can be neither sorted nor aggregated, so this reads them all. */
export async function highestEpoch(cluster: Cluster, index: string): Promise<number> {
  let highest = 0;
  const readHit = (json: JsonScanner): void =>
    readMember(json, '_version', () => (highest = Math.max(highest, epochOf(json.scalar()))));
  for await (const _ of scroll(cluster, index, { body: { _source: false, version: true }, readHit }));
  return highest;
}

function readMember(json: JsonScanner, wanted: string, read: () => unknown): void {
  json.members((name) => void (name === wanted ? read() : json.skip()));
}
