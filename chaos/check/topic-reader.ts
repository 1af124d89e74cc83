import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

export const PARTITIONS = 2;

export interface Message {
  readonly key: string;
  readonly payload: string | null;
  readonly headers: Record<string, string>;
}

export async function kcat(brokers: string[], ...args: string[]): Promise<string> {
  return (await promisify(execFile)('kcat', ['-J', '-b', brokers.join(), ...args], { maxBuffer: 2 ** 29 })).stdout;
}

/** Each call of the result gives the committed messages since the last, partition by partition. */
export function topicReader(brokers: string[], topic: string): () => Promise<Message[]> {
  const offsets = Array<number>(PARTITIONS).fill(0);
  const read = async (from: number, partition: number): Promise<Message[]> => {
    const place = ['-t', topic, '-p', String(partition), '-o', String(from)];
    const lines = await kcat(brokers, '-C', '-e', '-q', '-X', 'fetch.wait.max.ms=10', ...place);
    return lines
      .split('\n')
      .filter(Boolean)
      .map((line) => {
        const { key, payload, offset, headers: flat = [] } = JSON.parse(line);
        offsets[partition] = offset + 1;
        const headers: Message['headers'] = {};
        for (let at = 0; at < flat.length; at += 2) headers[flat[at]] = flat[at + 1];
        return { key, payload, headers };
      });
  };
  return async () => (await Promise.all(offsets.map(read))).flat();
}
