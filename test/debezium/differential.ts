import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { runProgram } from '../../src/app/demo/install.ts';
import { importConnector } from '../../src/app/import/index.ts';
import { tailrace } from '../../src/index.ts';
import type { Properties } from '../servers/debezium.ts';
import { kcatProgram } from '../servers/kafka.ts';
import { temporaryFolder, type TopicRecord } from '../support/index.ts';
import { JSON_CONVERTER } from './connectors.ts';

/** What Tailrace's topics start with. Its schema names, and so its keys and partitions, stay Debezium's. */
export const OURS = 'ours.';

/** The files that `import` reads. */
export function connectFiles(connector: Properties, brokers: string[], offsets?: object) {
  const folder = temporaryFolder();
  const file = (name: string, text: string) => (writeFileSync(join(folder, name), text), join(folder, name));
  return {
    connector: file('connector.json', JSON.stringify({ name: 'connector', config: connector })),
    worker: file(
      'connect.properties',
      `bootstrap.servers=${brokers.join()}\nkey.converter=${JSON_CONVERTER}\nvalue.converter=${JSON_CONVERTER}`,
    ),
    offsets: offsets && file('offsets.json', JSON.stringify(offsets)),
  };
}

/** Tailrace with the imported config of a connector, beside that connector. */
export async function standIn(connector: Properties, brokers: string[]) {
  const yaml = await importConnector({ ...connectFiles(connector, brokers), fresh: true });
  const secrets = yaml
    .replace('${DATABASE_PASSWORD}', `${connector['database.password']}`)
    .replaceAll(/\$\{MASK_SALT_\d\}/g, 'pepper');
  const config = parse(secrets);
  (config.sinks.kafka.debezium.transforms ??= []).push({ type: 'route', regex: '.*', to: `${OURS}$&` });
  return tailrace(config, { log: { info() {}, warn() {}, error: console.error } });
}

export async function listTopics(brokers: string[]): Promise<string[]> {
  const { topics } = JSON.parse(await runProgram(await kcatProgram(), ['-L', '-J', '-b', brokers.join()]));
  return topics.map(({ topic }: { topic: string }) => topic);
}

/** A topic's records as lines, without what is meant to differ: clocks, versions, and the order and markers of copies. */
export function comparable(records: TopicRecord[]) {
  const lines = withoutEmptyTransactions(records).map(({ partition, key, value, headers, timestamp }) => {
    const isCopy = value?.includes('"op":"r"') ?? false;
    let text = value
      ?.replace(/"version":"3\.[^"]*"/, '"version":_')
      .replace(/("op":"\w","ts_ms":)\d+(,"ts_us":\d+,"ts_ns":\d+)?/, (_, op, finer) => `${op}_${finer ? '_' : ''}`)
      // A reader does not know the commit before the first that it sees.
      .replace(/(?<="sequence":"\[)(null|\\"\d+\\")/, (known) => (value.includes('"after":{"id":0},') ? '_' : known));
    if (isCopy)
      text = text!.replaceAll(/"(ts_.s|snapshot|sequence|txId|lsn|file|pos)":("(\\.|[^"\\])*"|\w+)/g, '"$1":_');
    // A message outside a transaction has no commit time.
    if (text?.includes('"txId":null')) text = text.replaceAll(/(?<="ts_.s":)\d+/g, '_');
    // Debezium keeps only the milliseconds of a MySQL truncate's time.
    if (text?.includes('"op":"t"') && text.includes('"gtid"'))
      text = text.replaceAll(/(?<="ts_[un]s":\d{13})\d+/g, '_');
    const named = JSON.stringify(headers).replace(/(?<=runId":")[\da-f-]{36}/, '_');
    const isStamped = timestamp < Date.now() - 3_600_000;
    // Copied rows have no order, and a record with no key may go to any partition.
    return {
      isOrdered: !isCopy && key !== null,
      line: [key, key === null ? '' : partition, isStamped ? timestamp : '', named, text].join(' '),
    };
  });
  const pick = (wanted: boolean) => lines.filter(({ isOrdered }) => isOrdered === wanted).map(({ line }) => line);
  return [...pick(false).sort(), ...pick(true)];
}

/** Debezium also tells of transactions in which it captured nothing. */
function withoutEmptyTransactions(records: TopicRecord[]) {
  // On PostgreSQL the ids of a BEGIN and its END share only the xid.
  const xidOf = ({ value }: TopicRecord) => /"status":"(?:BEGIN|END)","id":"(\d+:|[^"]+)/.exec(value ?? '')?.[1];
  const empty = records
    .filter(({ value }) => value?.includes('"event_count":0,'))
    .map(xidOf)
    .filter(Boolean);
  return records.filter((record) => !empty.includes(xidOf(record)));
}

/** Where two long lines part, which a diff of the whole would bury. */
export function firstDifference(ours: string[], theirs: string[]) {
  const index = Array.from({ length: Math.max(ours.length, theirs.length) }).findIndex(
    (_, at) => ours[at] !== theirs[at],
  );
  if (index < 0) return undefined;
  const [one, other] = [ours[index] ?? '', theirs[index] ?? ''];
  let at = 0;
  while (at < one.length && one[at] === other[at]) at++;
  const around = (line: string) => line.slice(Math.max(0, at - 100), at + 160);
  return `record ${index} of ${ours.length} and ${theirs.length}\nTailrace: ${around(one)}\nDebezium: ${around(other)}`;
}
