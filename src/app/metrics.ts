import { Counter, Gauge, Registry } from 'prom-client';
import type { FlowReport, Monitor } from './status/monitor.ts';
import type { OutboxReport } from './status/outbox-status.ts';

type Value = number | boolean | undefined;
type Series = readonly [labels: Record<string, string>, value: Value];
/** A name that ends in `_total` makes a counter. */
type Family<Subject> = readonly [name: string, help: string, read: (subject: Subject) => Value | readonly Series[]];

const byLabel = (label: string, counts: object = {}): Series[] =>
  Object.entries(counts).map(([value, count]) => [{ [label]: value }, count as number]);

const SINK_FAMILIES: readonly Family<FlowReport>[] = [
  ['changes_total', 'Changes that this process has delivered.', (flow) => flow.delivered],
  ['active', 'Whether this process runs the sink.', (flow) => flow.role === 'running'],
  ['owned', 'Whether any process runs the sink.', ({ status }) => status.owned],
  ['flowing', 'Whether changes or heartbeats have arrived in the last 30 seconds.', (flow) => flow.flowing],
  ['failing', 'Whether the sink is stopped or waiting after an error.', ({ status }) => status.state === 'failing'],
  ['problems', 'How many things "tailrace status" says need a person.', ({ status }) => status.problems.length],
  ['lag_seconds', 'How long a commit takes to reach the sink.', ({ status }) => status.lagSeconds],
  ['lag_bytes', 'WAL that the sink has not acknowledged.', ({ status }) => status.lagBytes],
  [
    'lag_entries',
    'Binlog transactions or Kafka messages that the sink has not had.',
    ({ status }) => status.lagEntries,
  ],
  ['retained_bytes', 'WAL that the source keeps for the sink.', ({ status }) => status.retainedBytes],
  [
    'headroom_bytes',
    'WAL that may be written before the slot is lost. Absent with no cap.',
    ({ status }) => status.headroomBytes,
  ],
  [
    'time_to_cap_seconds',
    'Time until the source gives up log that the sink needs.',
    ({ status }) => status.secondsToCap,
  ],
  ['log_lost', 'Whether the source has given up log that the sink never got.', ({ status }) => !!status.lost],
  ['spilled_bytes_total', "What decoding has written to the source's disk.", ({ status }) => status.spilledBytes],
  [
    'open_transaction_seconds',
    'The age of an open transaction that keeps WAL.',
    ({ status }) => status.openTransactionSeconds ?? 0,
  ],
  ['copies', 'Tables that are being copied, or wait for it.', ({ status }) => status.copies.length],
  [
    'copy_progress_ratio',
    'How much of a table has been copied.',
    ({ status }) => status.copies.map(({ table, progress }) => [{ table }, progress]),
  ],
  [
    'verification_timestamp_seconds',
    'When the sink was last verified.',
    ({ status: { verification } }) => verification && verification.at / 1000,
  ],
  [
    'verification_differs',
    'Whether that found differences and left them.',
    ({ status: { verification } }) => verification && !verification.equal && !verification.repaired,
  ],
];

const OUTBOX_FAMILIES: readonly Family<OutboxReport & { sent: number }>[] = [
  ['events_total', 'Events that this process has relayed.', (outbox) => outbox.sent],
  ['problems', 'How many things "tailrace status" says need a person.', (outbox) => outbox.problems.length],
  ['relays', 'Relays at work, in any process.', (outbox) => outbox.relays],
  ['pending_events', 'Events that wait to be relayed.', (outbox) => outbox.pending],
  [
    'oldest_age_seconds',
    'How long the oldest of them has waited.',
    ({ pending, oldestAgeMs = 0 }) => (pending === undefined ? undefined : oldestAgeMs / 1000),
  ],
  ['retained_bytes', "WAL that the log relay's slot keeps.", (outbox) => outbox.retainedBytes],
  [
    'dead_letters',
    'Events that failed, and those held behind them.',
    (outbox) => byLabel('status', outbox.deadLetters),
  ],
  ['sagas', 'Sagas that have not ended.', (outbox) => byLabel('status', outbox.sagas)],
  [
    'group_lag_events',
    'Events that a consumer group has not committed.',
    ({ groups = [] }) => groups.map(({ group, topic, lag }) => [{ group, topic }, lag]),
  ],
];

const PROCESS_FAMILIES: readonly Family<NodeJS.CpuUsage>[] = [
  ['cpu_seconds_total', 'User and system CPU time.', ({ user, system }) => (user + system) / 1e6],
  ['resident_memory_bytes', 'Resident memory.', () => process.memoryUsage.rss()],
];

/** The monitor's latest figures in Prometheus's text format. Nothing is counted for their sake while changes flow. */
export async function renderMetrics(monitor: Monitor): Promise<{ type: string; body: string }> {
  const { flows, outbox } = await monitor.report();
  const registry = new Registry();
  const pipeline = monitor.config.name;
  register(
    registry,
    'tailrace_sink',
    SINK_FAMILIES,
    flows.map((flow) => [{ pipeline, sink: flow.status.name }, flow]),
  );
  if (outbox)
    register(registry, 'tailrace_outbox', OUTBOX_FAMILIES, [[{ pipeline }, { ...outbox, sent: monitor.outboxSent() }]]);
  register(registry, 'tailrace', [['up', 'Always 1, so that an alert can miss it.', () => 1]], [[{ pipeline }, {}]]);
  register(registry, 'process', PROCESS_FAMILIES, [[{}, process.cpuUsage()]]);
  return { type: registry.contentType, body: await registry.metrics() };
}

function register<Subject>(
  registry: Registry,
  prefix: string,
  families: readonly Family<Subject>[],
  subjects: readonly (readonly [labels: Record<string, string>, subject: Subject])[],
): void {
  for (const [name, help, read] of families) {
    const series = subjects.flatMap(([common, subject]) => {
      const values = read(subject);
      const all: readonly Series[] = typeof values === 'object' ? values : [[{}, values]];
      return all.flatMap(([labels, value]) =>
        value === undefined ? [] : [{ labels: { ...common, ...labels }, value }],
      );
    });
    if (series.length === 0) continue;
    const settings = {
      name: `${prefix}_${name}`,
      help,
      labelNames: Object.keys(series[0]!.labels),
      registers: [registry],
    };
    const metric = name.endsWith('_total') ? new Counter(settings) : new Gauge(settings);
    for (const { labels, value } of series) metric.inc(labels, Number(value));
  }
}
