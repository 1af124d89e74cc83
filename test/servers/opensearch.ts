import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { installProgram } from '../../src/app/demo/install.ts';
import { type SearchOptions, startSearchNode } from './search-node.ts';
import { sharedUrl } from './shared.ts';

export const opensearch = () => installProgram('opensearch', { conda: 'opensearch=3.5.0' });

export async function startOpenSearch(options: SearchOptions = {}) {
  const environment = join(await opensearch(), '../..');
  const home = join(environment, 'libexec/opensearch');
  // conda drops empty folders, and the server insists on this one.
  await mkdir(join(home, 'plugins'), { recursive: true });
  const javaHome = join(environment, 'lib/jvm');
  return startSearchNode({ name: 'opensearch', prefix: 'OPENSEARCH', home, javaHome }, options);
}

export const startShared = () => startOpenSearch();

export const sharedOpenSearch = async () => ({ url: await sharedUrl('opensearch') });
