import { Document, visit } from 'yaml';
import { TailraceError } from '../../change/error.ts';
import { debeziumOptions } from '../../formats/debezium/options.ts';
import { clusterOptions } from './cluster.ts';
import { encodingOptions } from './encoding.ts';
import { whyIgnored } from './ignored.ts';
import { readOffset } from './offsets.ts';
import { Properties, Report } from './properties.ts';
import { readSettings } from './read-settings.ts';
import { binlogSource, copyPolicy, dialectOf, postgresSource, selection } from './source.ts';

export interface ImportFiles {
  readonly connector: string;
  /** The Connect worker's settings, where brokers and converters usually are. */
  readonly worker?: string | undefined;
  /** The reply to `GET /connectors/NAME/offsets`. */
  readonly offsets?: string | undefined;
  /** Starts as a new connector would, in place of taking over from one. */
  readonly fresh?: boolean | undefined;
}

/** The YAML of a config that stands in for a Debezium connector. Throws `config`, naming all that it cannot match. */
export async function importConnector(files: ImportFiles): Promise<string> {
  if (files.fresh && files.offsets)
    throw new TailraceError('config', 'A fresh start has no use for offsets.', {
      remedy: 'Pass --fresh or --offsets.',
    });
  const report = new Report();
  const connector = new Properties(await readSettings(files.connector, 'KafkaConnector'), report);
  const worker = new Properties(files.worker ? await readSettings(files.worker, 'KafkaConnect') : new Map(), report);
  const config = await translate(connector, worker, files);
  if (report.refusals.length > 0) {
    const list = [...new Set(report.refusals)].map((refusal) => `\n- ${refusal}`).join('');
    throw new TailraceError('config', `${files.connector} cannot be imported:${list}`, {
      remedy: 'Supply what is missing, and remove a property only if your consumers can do without it.',
    });
  }
  const variables = [...report.variables].map(([name, holds]) => `Set ${name} to ${holds}.`);
  const comments = ['Stands in for a Debezium connector.', ...variables, ...new Set(report.notes)];
  const header = comments.map((line) => `# ${line.replaceAll(/[\p{C}\p{Zl}\p{Zp}]/gu, ' ')}\n`).join('');
  return header + toYaml(config);
}

function toYaml(config: unknown): string {
  const document = new Document(config, { aliasDuplicateObjects: false });
  visit(document, {
    // Without quotes, a password or a salt of digits would be read as a number.
    Scalar(_, scalar) {
      if (String(scalar.value).startsWith('${')) scalar.type = 'QUOTE_SINGLE';
    },
  });
  return document.toString({ lineWidth: 0 });
}

async function translate(connector: Properties, worker: Properties, files: ImportFiles): Promise<object | undefined> {
  const dialect = dialectOf(connector);
  if (!dialect) return undefined;
  connector.raw('name');
  const prefix = [connector.raw('topic.prefix'), connector.raw('database.server.name')].find(Boolean) ?? '';
  if (!/^[\w.-]+$/.test(prefix))
    connector.refuse('topic.prefix', 'must be given, in letters, digits, "_", "-" and "."');
  const name = prefix.toLowerCase();
  const offset = files.offsets ? await readOffset(files.offsets, prefix) : undefined;
  const source =
    dialect === 'postgresql'
      ? postgresSource(connector, !files.fresh, offset)
      : binlogSource(connector, dialect, !files.fresh, offset);
  const selected = selection(connector, dialect);
  const debezium = encodingOptions(connector, worker, dialect, prefix);
  const sink = {
    type: 'kafka',
    ...clusterOptions(connector, worker),
    topic_prefix: name === prefix ? undefined : prefix,
    ...selected.sink,
    copy: copyPolicy(connector, !files.fresh),
    tombstones: connector.flag('tombstones.on.delete'),
    debezium,
  };
  for (const { path, message } of debeziumOptions.safeParse(debezium).error?.issues ?? []) {
    connector.report.refusals.push(`what becomes debezium.${path.join('.')} is missing or wrong: ${message}`);
  }
  accountForRest(connector);
  return { name, source: { ...source, ...selected.source }, sinks: { kafka: sink } };
}

function accountForRest(connector: Properties): void {
  const ignored = new Map<string, string[]>();
  for (const name of connector.rest().filter((left) => connector.raw(left))) {
    const reason = whyIgnored(name);
    if (reason) ignored.set(reason, [...(ignored.get(reason) ?? []), name]);
    else connector.refuse(name, 'is not supported, and may change what is sent');
  }
  for (const [reason, names] of ignored) connector.report.notes.push(`Ignored, as ${reason}: ${names.join(', ')}`);
}
