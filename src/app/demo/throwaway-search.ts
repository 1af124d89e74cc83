import { readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { freePort } from './free-port.ts';
import { installProgram } from './install.ts';
import { ThrowawayServer } from './throwaway-server.ts';

// The stock heap is large, and the stock logs go into the installation, which the server's user cannot write to.
const REPLACED_JVM_OPTIONS = /-Xm[sx]|logs\/|gc\.log/;
const SMALL_JVM = ['-Xms512m', '-Xmx512m', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData'];

export interface SearchOptions {
  /** Node settings, laid over those of a lone node. */
  settings?: Record<string, string | number | boolean>;
  jvm?: string[];
}

interface Distribution {
  name: 'opensearch' | 'elasticsearch';
  /** What its environment variables begin with. */
  prefix: 'OPENSEARCH' | 'ES';
  home: string;
  javaHome: string;
}

/** Starts OpenSearch or Elasticsearch, which still share a layout. */
export async function startSearchNode(
  { name, prefix, home, javaHome }: Distribution,
  options: SearchOptions,
): Promise<ThrowawayServer & { url: string; port: number }> {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const server = new ThrowawayServer(name);
  await server.run('cp', ['-R', `${home}/config`, 'config']);
  const stock = readFileSync(`${home}/config/jvm.options`, 'utf8').split('\n');
  const jvm = [...stock.filter((line) => !REPLACED_JVM_OPTIONS.test(line)), ...(options.jvm ?? SMALL_JVM)];
  server.write('config/jvm.options', jvm.join('\n'));
  const settings = {
    'discovery.type': 'single-node',
    'network.host': '127.0.0.1',
    'http.port': port,
    'transport.port': await freePort(),
    'path.data': `${server.folder}/data`,
    'path.logs': `${server.folder}/logs`,
    'cluster.routing.allocation.disk.threshold_enabled': false,
    ...options.settings,
  };
  await server.run('mkdir', ['tmp']);
  await server.start({
    program: `${home}/bin/${name}`,
    args: Object.entries(settings).map(([setting, value]) => `-E${setting}=${value}`),
    env: {
      [`${prefix}_JAVA_HOME`]: javaHome,
      [`${prefix}_PATH_CONF`]: `${server.folder}/config`,
      [`${prefix}_TMPDIR`]: `${server.folder}/tmp`,
    },
    async probe() {
      const response = await fetch(`${url}/_cluster/health?wait_for_status=yellow&timeout=1s`);
      const text = await response.text();
      if (!response.ok && response.status !== 401) throw new Error(text);
    },
  });
  return Object.assign(server, { url, port });
}

export const opensearch = (): Promise<string> => installProgram('opensearch', { conda: 'opensearch=3.5.0' });

export async function startOpenSearch(options: SearchOptions = {}): ReturnType<typeof startSearchNode> {
  const environment = join(await opensearch(), '../..');
  const home = join(environment, 'libexec/opensearch');
  // conda drops empty folders, and the server insists on this one.
  await mkdir(join(home, 'plugins'), { recursive: true });
  const javaHome = join(environment, 'lib/jvm');
  return startSearchNode({ name: 'opensearch', prefix: 'OPENSEARCH', home, javaHome }, options);
}
