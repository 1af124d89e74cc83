import { styleText } from 'node:util';
import type { Diagnosis } from '../app/doctor/index.ts';
import { formatBytes } from '../app/format-bytes.ts';
import { formatSeconds } from '../app/format-seconds.ts';
import type { Status } from '../app/status/index.ts';
import type { OutboxReport } from '../app/status/outbox-status.ts';
import type { SinkStatus } from '../app/status/sink-status.ts';
import { printable } from './printable.ts';

const MARKS = { ok: ['green', '✓'], warning: ['yellow', '!'], fault: ['red', '✗'] } as const;
const MAX_COPIES = 5;

const hasColour = process.stdout.isTTY && process.stdout.hasColors();
const styled = (style: Parameters<typeof styleText>[0], text: string): string =>
  hasColour ? styleText(style, text) : text;
const count = (number: number): string => number.toLocaleString('en');

function finding(
  level: keyof typeof MARKS,
  { message, remedy }: { message: string; remedy?: string | undefined },
): string {
  const [colour, mark] = MARKS[level];
  return `  ${styled(colour, mark)} ${printable(remedy ? `${message}\n${remedy}` : message).replaceAll('\n', '\n    ')}`;
}

export function describeDiagnoses(diagnoses: readonly Diagnosis[]): string {
  const levels = diagnoses.flatMap(({ findings }) => findings.map(({ level }) => level));
  const total = (wanted: string): number => levels.filter((level) => level === wanted).length;
  const sections = diagnoses.map(({ subject, findings }) =>
    [styled('bold', subject), ...findings.map((one) => finding(one.level, one))].join('\n'),
  );
  return [...sections, `Faults: ${total('fault')}. Warnings: ${total('warning')}.`].join('\n\n');
}

export function describeStatus({ ok, sinks, outbox }: Status): string {
  const sections = [...sinks.map(describeSink), ...(outbox ? [describeOutbox(outbox)] : [])];
  if (sections.length === 0) return 'The config has no sinks and no outbox.';
  return [...sections, ok ? 'All is well.' : 'Something needs a person.'].join('\n\n');
}

function describeSink(sink: SinkStatus): string {
  const { copies, verification, problems, notes, headroomBytes } = sink;
  const room = headroomBytes === undefined ? 'no cap' : `${formatBytes(headroomBytes)} to the cap`;
  const verdict = verification?.equal ? 'equal' : verification?.repaired ? 'repaired' : 'differed';
  return [
    `${styled('bold', sink.name)} (${sink.type}): ${styled(problems.length > 0 ? 'red' : 'green', sink.state)}`,
    ...row('lag', [
      known(sink.lagSeconds, formatSeconds),
      known(sink.lagBytes, formatBytes),
      known(sink.lagEntries, (entries) => `${count(entries)} log entries`),
    ]),
    ...row('log', [
      known(sink.retainedBytes, (bytes) => `${formatBytes(bytes)} of WAL kept, ${room}`),
      known(sink.secondsToCap, (seconds) => `lasts about ${formatSeconds(seconds)}`),
    ]),
    ...copies
      .slice(0, MAX_COPIES)
      .flatMap(({ table, progress, rows }) =>
        row('copying', [table, `${Math.floor(progress * 100)}%`, `${count(rows)} rows`]),
      ),
    ...row('', [copies.length > MAX_COPIES ? `and ${copies.length - MAX_COPIES} more tables` : undefined]),
    ...row('verified', [verification && `${formatSeconds((Date.now() - verification.at) / 1000)} ago, ${verdict}`]),
    ...problems.map((problem) => finding('fault', problem)),
    ...notes.map((note) => finding('warning', note)),
  ].join('\n');
}

function describeOutbox(outbox: OutboxReport): string {
  const { table, relay, relays, groups = [], deadLetters, sagas, problems } = outbox;
  const tally = (counts: object = {}): string[] =>
    Object.entries(counts).flatMap(([kind, number]) => (number > 0 ? [`${count(number as number)} ${kind}`] : []));
  return [
    styled('bold', 'outbox') +
      (table ? printable(` (${table}): ${relays} ${relay} ${relays === 1 ? 'relay' : 'relays'}`) : ''),
    ...row('pending', [
      known(outbox.pending, count),
      known(outbox.oldestAgeMs, (ms) => `the oldest for ${formatSeconds(ms / 1000)}`),
    ]),
    ...row('log', [known(outbox.retainedBytes, (bytes) => `${formatBytes(bytes)} of WAL kept`)]),
    ...groups.flatMap(({ group, topic, lag }) => row('group', [`${group} is ${count(lag)} behind on ${topic}`])),
    ...row('dead', tally(deadLetters)),
    ...row('sagas', tally(sagas)),
    ...problems.map((problem) => finding('fault', problem)),
  ].join('\n');
}

function known(value: number | undefined, format: (value: number) => string): string | undefined {
  return value === undefined ? undefined : format(value);
}

/** No line, if nothing is known. */
function row(label: string, parts: readonly (string | undefined)[]): string[] {
  const text = parts.filter(Boolean).join(', ');
  return text ? [`  ${styled('dim', label.padEnd(9))}${printable(text)}`] : [];
}
