import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { cached, findPrograms, installProgram, requireProgram, runProgram } from './install.ts';

const DEBIAN_JVMS = '/usr/lib/jvm';
const OLDEST_USABLE = 17;

/** Starts quickly and stays small, at the cost of peak speed. */
export const LIGHT_JVM = ['-Xmx512m', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-XX:-UsePerfData'];

export interface Java {
  home: string;
  program: string;
  version: number;
}

/** Every usable Java on this machine, oldest first. */
export async function installedJavas(): Promise<Java[]> {
  const folders = existsSync(DEBIAN_JVMS) ? readdirSync(DEBIAN_JVMS).map((name) => join(DEBIAN_JVMS, name, 'bin')) : [];
  if (process.env.JAVA_HOME) folders.push(join(process.env.JAVA_HOME, 'bin'));
  const found = await Promise.all(findPrograms('java', folders).map(describe));
  const usable = found.filter(({ version }) => version >= OLDEST_USABLE).sort((a, b) => a.version - b.version);
  if (usable.length > 0) return usable;
  return [await describe(await installProgram('java', { conda: 'openjdk=21', apt: 'default-jre-headless' }))];
}

export const newestJava = async (): Promise<Java> => (await installedJavas()).at(-1)!;

async function describe(link: string): Promise<Java> {
  const program = realpathSync(link);
  const home = dirname(dirname(program));
  const release = await readFile(join(home, 'release'), 'utf8').catch(() => '');
  return { home, program, version: Number(/JAVA_VERSION="(\d+)/.exec(release)?.[1]) };
}

export async function maven(folder: string, ...args: string[]): Promise<void> {
  await runProgram(await requireProgram('mvn', { apt: 'maven' }), ['--quiet', '--batch-mode', ...args], folder);
}

/** A cached folder of these `group:artifact:version` jars from Maven Central, and all that they depend on. */
export function mavenJars(
  name: string,
  coordinates: string[],
  afterwards?: (folder: string) => Promise<void>,
): Promise<string> {
  const element = (coordinate: string): string => {
    const [group, artifact, version] = coordinate.split(':');
    return `<groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version>`;
  };
  const dependencies = coordinates.map((coordinate) => `<dependency>${element(coordinate)}</dependency>`).join('');
  const pom = `<project><modelVersion>4.0.0</modelVersion>${element('tailrace:jars:1')}<dependencies>${dependencies}</dependencies></project>`;
  return cached(name, async (folder) => {
    await mkdir(folder);
    await writeFile(join(folder, 'pom.xml'), pom);
    await maven(folder, 'dependency:copy-dependencies', `-DoutputDirectory=${folder}`);
    await afterwards?.(folder);
  });
}

export const propertiesFile = (properties: Record<string, string | number | boolean>): string =>
  Object.entries(properties)
    .map(([name, value]) => `${name}=${String(value).replaceAll('\\', '\\\\').replaceAll('\n', '\\n')}\n`)
    .join('');
