import type { FlowContext } from '../../change/context.ts';
import { fault, orElse, warning, type Examination, type Finding } from '../../change/finding.ts';
import type { Table } from '../../change/table.ts';
import { Checkpoint } from './checkpoint.ts';
import { Cluster, pathOf } from './cluster.ts';
import { indexOf, nextAliasOf } from './index-name.ts';
import type { Options } from './options.ts';

const PRIVILEGES = ['read', 'write', 'manage'];
/** How a server answers that has no such call, or keeps it from us. */
const NOT_TOLD = [400, 403, 404, 405, 500];

type Settings = Record<string, { readonly settings: Record<string, string> }>;

export async function* examine(options: Options, context: FlowContext, tables: readonly Table[]): Examination {
  const cluster = new Cluster(options);
  const checkpoint = new Checkpoint(cluster, context).index;
  try {
    const fed = tables.map((table) => indexOf(table, options, context)[0]);
    const indexes = [...new Set([...Object.keys(options.indexes), ...fed])];
    const patterns = [...[checkpoint, ...indexes].map((name) => `${name}*`), ...indexes.map(nextAliasOf)];
    const rights = await cluster.attempt<{ has_all_requested?: boolean }>(
      NOT_TOLD,
      'POST',
      '/_security/user/_has_privileges',
      {
        json: { index: [{ names: patterns, privileges: PRIVILEGES }] },
      },
    );
    if (rights?.has_all_requested === false) {
      const role = JSON.stringify({ indices: [{ names: patterns, privileges: PRIVILEGES }] });
      return yield fault('The user lacks rights on the indexes.', `Give it this role: ${role}`);
    }

    const findings: Finding[] = [];
    for (const names of [[checkpoint], ...indexes.map((name) => [name, nextAliasOf(name)])]) {
      const query = { flat_settings: true, ignore_unavailable: true };
      const found = await cluster.call<Settings>('GET', `${pathOf(names.join())}/_settings`, { query });
      for (const [index, { settings }] of Object.entries(found)) findings.push(...settingFindings(index, settings));
    }
    yield* orElse(findings, 'No index is blocked, and writes are durable.');

    const health = await cluster.attempt<{ status: string }>(NOT_TOLD, 'GET', '/_cluster/health');
    if (health?.status === 'red') {
      yield warning('The cluster is red: some shards take no writes.', 'See why: GET /_cluster/allocation/explain');
    }
  } finally {
    await cluster.close();
  }
}

function* settingFindings(index: string, settings: Record<string, string>): Generator<Finding> {
  const put = (name: string, value: string | null): string =>
    `PUT /${index}/_settings ${JSON.stringify({ [name]: value })}`;
  for (const block of ['write', 'read_only', 'read_only_allow_delete'].map((kind) => `index.blocks.${kind}`)) {
    if (settings[block] !== 'true') continue;
    yield fault(`Index ${index} takes no writes, as ${block} is set.`, `If its disk has room: ${put(block, null)}`);
  }
  if (settings['index.translog.durability']?.toLowerCase() === 'async') {
    yield warning(
      `Index ${index} acknowledges writes before they are on disk, so a crash can lose them.`,
      put('index.translog.durability', 'request'),
    );
  }
}
