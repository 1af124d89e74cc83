import { mkdir, rm } from 'node:fs/promises';
import { cached, requireProgram, runProgram } from '../../src/app/demo/install.ts';
import { installedJavas, maven } from '../../src/app/demo/java.ts';
import { type SearchOptions, startSearchNode } from '../../src/app/demo/throwaway-search.ts';
import { sharedUrl } from './shared.ts';

const DEFAULT_VERSION = '8.17.0';

/** Elastic's minimal build: it has bulk and search, but no `GET /`, delete by query or scripts. */
export async function elasticsearchHome(version = DEFAULT_VERSION) {
  const name = `elasticsearch-${version}`;
  const folder = await cached(name, async (into) => {
    await mkdir(into);
    const artifact = `org.elasticsearch.distribution.integ-test-zip:elasticsearch:${version}:zip`;
    await maven(into, 'dependency:copy', `-Dartifact=${artifact}`, `-DoutputDirectory=${into}`);
    await runProgram(await requireProgram('unzip', { apt: 'unzip' }), ['-q', `${name}.zip`], into);
    await rm(`${into}/${name}.zip`);
  });
  return `${folder}/${name}`;
}

export async function startElasticsearch(options: SearchOptions & { version?: string } = {}) {
  const { version = DEFAULT_VERSION } = options;
  // Version 8 needs the security manager, which Java 24 removed; version 9 needs Java 21.
  const java = (await installedJavas()).at(version.startsWith('8.') ? 0 : -1)!;
  return startSearchNode(
    { name: 'elasticsearch', prefix: 'ES', home: await elasticsearchHome(version), javaHome: java.home },
    { ...options, settings: { 'xpack.security.enabled': false, ...options.settings } },
  );
}

export const startShared = () => startElasticsearch();

export const sharedElasticsearch = async () => ({ url: await sharedUrl('elasticsearch') });
