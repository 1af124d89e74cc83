import { mkdir, readdir } from 'node:fs/promises';
import { freePort } from '../../src/app/demo/free-port.ts';
import { cached, runProgram } from '../../src/app/demo/install.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';
import { installedJavas, LIGHT_JVM, maven } from '../../src/app/demo/java.ts';

const VERSION = '2.3.1.Final';

/** Apicurio Registry, in memory. `url` is its Confluent-compatible API, which takes any schema until told otherwise. */
export async function startRegistry() {
  const home = await cached(`apicurio-${VERSION}`, async (folder) => {
    await mkdir(folder);
    const artifact = `io.apicurio:apicurio-registry-app:${VERSION}:tar.gz:all`;
    await maven(folder, 'dependency:copy', `-Dartifact=${artifact}`, `-DoutputDirectory=${folder}`);
    await runProgram('tar', ['-xzf', `apicurio-registry-app-${VERSION}-all.tar.gz`], folder);
  });
  const jar = (await readdir(home)).find((name) => name.endsWith('-runner.jar'));
  const [[java], port] = await Promise.all([installedJavas(), freePort()]);
  const url = `http://127.0.0.1:${port}/apis/ccompat/v6`;
  const server = new ThrowawayServer('registry');
  await server.start({
    program: java!.program,
    args: [...LIGHT_JVM, '-Dquarkus.http.host=127.0.0.1', `-Dquarkus.http.port=${port}`, '-jar', `${home}/${jar}`],
    async probe() {
      if (!(await fetch(`${url}/subjects`)).ok) throw new Error('Not ready yet.');
    },
  });
  return Object.assign(server, { url });
}
