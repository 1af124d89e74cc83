import { formatBytes } from '../../app/format-bytes.ts';
import { formatSeconds } from '../../app/format-seconds.ts';
import type { FlowReport } from '../../app/status/monitor.ts';
import type { SinkStatus } from '../../app/status/sink-status.ts';
import { h, type View } from './view.ts';
import { bar, count, figure, notice, pill, plot, quiet, type Tone } from './widgets.ts';

const MAX_COPIES = 5;
const TONES: Record<SinkStatus['state'], Tone> = {
  streaming: 'good',
  copying: 'info',
  lagging: 'warn',
  failing: 'bad',
  'not running': 'bad',
  unknown: 'idle',
};

export function flowCard(source: string, { status, role, delivered, history }: FlowReport): View {
  const { name, type, state, tables, lagSeconds, lagBytes, lagEntries, copies, problems, notes } = status;
  const rates = history.map((sample) => sample.changesPerSecond);
  const lags = history.map((sample) => sample.lagSeconds ?? 0);
  const behind = lagBytes === undefined ? lagEntries && `${count(lagEntries)} log entries` : formatBytes(lagBytes);
  return h(
    'section.card',
    { id: `sink-${name}` },
    h(
      'div.flow',
      {},
      h(
        'div.stack',
        {},
        h('h2', {}, h('span', {}, `${source} → `), name),
        quiet(
          [
            type,
            tables && `${count(tables)} ${tables === 1 ? 'table' : 'tables'}`,
            `${delivered.toLocaleString('en', { notation: 'compact' })} changes`,
          ]
            .filter(Boolean)
            .join(' · '),
        ),
        h('div.row', {}, pill(TONES[state], state), role === 'standby' && pill('idle', 'this is a standby')),
        type !== 'redis' && verification(status),
      ),
      figure(
        'Throughput',
        count(rates.at(-1) ?? 0),
        `changes/s · peak ${count(Math.max(0, ...rates))}`,
        plot('info', rates, 10, 'Throughput, by the second'),
      ),
      figure(
        'Lag',
        lagSeconds === undefined ? '–' : formatSeconds(lagSeconds),
        [behind, `peak ${formatSeconds(Math.max(0, ...lags))}`].filter(Boolean).join(' · '),
        plot('second', lags, 0.1, 'Lag, by the second'),
      ),
      headroom(status),
    ),
    ...copies
      .slice(0, MAX_COPIES)
      .map(({ table, progress, rows }) =>
        h(
          'div.copy',
          {},
          h('code', {}, table),
          bar('info', progress, `Backfill of ${table}`),
          quiet(`Backfill ${Math.floor(progress * 100)}% · ${count(rows)} rows`),
        ),
      ),
    copies.length > MAX_COPIES && quiet(`${copies.length - MAX_COPIES} more tables wait for their backfill.`),
    ...problems.map((problem) => notice('bad', problem)),
    ...notes.map((note) => notice('warn', note)),
  );
}

function verification({ verification: last }: SinkStatus): View {
  if (!last) return quiet('Not verified yet');
  const rows = last.tables.reduce((sum, table) => sum + table.rows, 0);
  const verdict = last.equal ? `${count(rows)} rows equal` : last.repaired ? 'repaired' : 'it differed';
  return quiet(`Verified ${formatSeconds(Math.max(1, (Date.now() - last.at) / 1000))} ago: ${verdict}`);
}

function headroom({ retainedBytes, headroomBytes, secondsToCap, lost }: SinkStatus): View {
  const lasts = secondsToCap === undefined ? undefined : formatSeconds(secondsToCap);
  if (lost) return figure('Log headroom', 'Lost', '', bar('bad', 1, 'Log used'));
  if (retainedBytes === undefined) return figure('Log headroom', lasts ?? '–', lasts ? 'until it is purged' : '');
  const kept = `${formatBytes(retainedBytes)} kept`;
  if (headroomBytes === undefined)
    return figure('WAL headroom', 'No cap', '', quiet(`${kept}, and only the disk limits it`));
  const used = retainedBytes / Math.max(1, retainedBytes + headroomBytes);
  const tone = used < 0.5 ? 'good' : used < 0.75 ? 'warn' : 'bad';
  return figure(
    'WAL headroom',
    formatBytes(headroomBytes),
    'to the cap',
    bar(tone, used, 'WAL used'),
    quiet(lasts ? `${kept} · full in ${lasts}` : kept),
  );
}
