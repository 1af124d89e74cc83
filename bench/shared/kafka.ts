import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Connection, deleteTopicsV6, fetchV12, listOffsetsV8, ResponseError } from '@platformatic/kafka';
import { kcatProgram, startKafka } from '../../test/servers/kafka.ts';
import type { Bench } from './bench.ts';
import { preciseNow } from './latency.ts';

export const PARTITIONS = 3;

const PARTITION_IDS = Array.from({ length: PARTITIONS }, (_, index) => index);
const LATEST = -1n;
const NONE = -1;
const FETCH_BYTES = 1 << 20;

export type BenchKafka = Awaited<ReturnType<typeof benchKafka>>;

/** One broker, and the means to watch its topics, which must have `PARTITIONS` partitions. */
export async function benchKafka(bench: Bench) {
  const properties = { 'num.partitions': PARTITIONS, 'log.segment.delete.delay.ms': 0 };
  const { brokers, ports, pid } = await bench.own(
    startKafka({ jvm: ['-Xms1g', '-Xmx1g', '-XX:+UseParallelGC'], properties }),
  );
  const connect = async () => {
    const connection = new Connection('bench');
    await connection.connect('127.0.0.1', ports.PLAINTEXT!);
    return connection;
  };

  // A broker closes a connection that is idle for ten minutes.
  let control = await connect();
  const controlConnection = async () => (control.isConnected() ? control : (control = await connect()));
  bench.defer(() => control.close());

  /** How many records a topic has been sent. Asking does not create it. */
  async function count(name: string) {
    const partitions = PARTITION_IDS.map((partitionIndex) => ({
      partitionIndex,
      currentLeaderEpoch: NONE,
      timestamp: LATEST,
    }));
    try {
      const { topics } = await listOffsetsV8.api.async(await controlConnection(), NONE, 0, [{ name, partitions }]);
      return topics[0]!.partitions.reduce((sum, { offset }) => sum + Number(offset), 0);
    } catch (error) {
      if (error instanceof ResponseError) return 0;
      throw error;
    }
  }

  /** Hands over each value of an existing topic as it arrives, until `signal`. A bare fetch loop adds the least delay. */
  async function follow(topic: string, signal: AbortSignal, onValue: (value: string, arrivedAt: number) => void) {
    const connection = await connect();
    const partitions = PARTITION_IDS.map((partition) => ({
      partition,
      fetchOffset: 0n,
      currentLeaderEpoch: NONE,
      lastFetchedEpoch: NONE,
      partitionMaxBytes: FETCH_BYTES,
    }));
    try {
      while (!signal.aborted) {
        const topics = [{ topicId: topic, partitions }];
        const { responses } = await fetchV12.api.async(connection, 200, 1, FETCH_BYTES, 0, 0, NONE, topics, [], '');
        const arrivedAt = preciseNow();
        for (const { partitionIndex, records: batches = [] } of responses[0]!.partitions) {
          for (const { firstOffset, lastOffsetDelta, records } of batches) {
            for (const { value } of records) onValue(String(value), arrivedAt);
            partitions[partitionIndex]!.fetchOffset = firstOffset + BigInt(lastOffsetDelta + 1);
          }
        }
      }
    } finally {
      await connection.close();
    }
  }

  /** Reads a whole topic of one-line records with kcat, in constant memory. */
  async function scan(topic: string, onRecord: (key: string, value: string) => void) {
    const args = ['-C', '-e', '-q', '-b', brokers.join(), '-t', topic, '-f', '%k\t%s\n', '-X', 'check.crcs=true'];
    // By default it rests a second whenever its queue fills.
    args.push('-X', 'queued.min.messages=10000000', '-X', 'queued.max.messages.kbytes=1000000');
    const kcat = spawn(await kcatProgram(), args, { stdio: ['ignore', 'pipe', 'inherit'] });
    const closed = once(kcat, 'close');
    let rest = '';
    for await (const text of kcat.stdout.setEncoding('utf8')) {
      const lines = (rest + text).split('\n');
      rest = lines.pop()!;
      for (const line of lines) onRecord(line.slice(0, line.indexOf('\t')), line.slice(line.indexOf('\t') + 1));
    }
    if ((await closed)[0] !== 0) throw new Error(`kcat could not read ${topic}.`);
  }

  /** Frees the disk, and spares later runs the write-back. */
  async function deleteTopic(name: string) {
    await deleteTopicsV6.api.async(await controlConnection(), [{ name }], 30_000);
  }

  return { pid, brokers, count, follow, scan, deleteTopic };
}
