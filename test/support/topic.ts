// Topics are read with kcat, a client that shares no code with ours.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { runProgram } from '../../src/app/demo/install.ts';
import { kcatProgram } from '../servers/kafka.ts';

export interface TopicRecord {
  partition: number;
  offset: number;
  timestamp: number;
  key: string | null;
  /** Null for a tombstone. */
  value: string | null;
  headers: Record<string, string | null>;
}

/** Every committed record of a topic, by partition and then offset. Rejects if the topic does not exist. */
export async function readTopic(brokers: string[], topic: string, kcatArgs: string[] = []): Promise<TopicRecord[]> {
  const args = ['-C', '-e', '-q', '-J', '-X', 'fetch.wait.max.ms=10', '-b', brokers.join(), '-t', topic, ...kcatArgs];
  const lines = (await runProgram(await kcatProgram(), args)).split('\n').filter(Boolean);
  return lines.map(parseRecord).sort((a, b) => a.partition - b.partition || a.offset - b.offset);
}

function parseRecord(line: string): TopicRecord {
  const { partition, offset, ts, key, payload, headers: flat = [] } = JSON.parse(line);
  const headers: TopicRecord['headers'] = {};
  for (let i = 0; i < flat.length; i += 2) headers[flat[i]] = flat[i + 1];
  return { partition, offset, timestamp: ts, key, value: payload, headers };
}

/** What compaction would leave: each key's last value, unless that is a tombstone. */
export function foldByKey(records: TopicRecord[]) {
  const values = new Map<string | null, string>();
  for (const { key, value } of records) {
    if (value === null) values.delete(key);
    else values.set(key, value);
  }
  return values;
}

/** Writes one-line records with Java's partitioner. An empty value is a tombstone. */
export async function writeTopic(brokers: string[], topic: string, records: string[][], kcatArgs: string[] = []) {
  const args = ['-P', '-Z', '-K', '\t', '-X', 'partitioner=murmur2', '-b', brokers.join(), '-t', topic, ...kcatArgs];
  const writing = promisify(execFile)(await kcatProgram(), args);
  writing.child.stdin!.end(records.map(([key, value]) => `${key}\t${value}\n`).join(''));
  await writing;
}
