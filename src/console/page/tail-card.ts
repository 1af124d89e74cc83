import type { TailEntry } from '../../app/status/live-tail.ts';
import { h, type View } from './view.ts';
import { clock, quiet, tag, type Tone } from './widgets.ts';

const TONES: Record<TailEntry['op'], Tone> = {
  insert: 'good',
  update: 'warn',
  delete: 'bad',
  truncate: 'bad',
  read: 'info',
};

export interface TailControls {
  readonly sinks: readonly string[];
  readonly chosen: string | undefined;
  readonly paused: boolean;
  choose(sink: string): void;
  readonly togglePause: () => void;
}

export function tailCard(entries: readonly TailEntry[], controls: TailControls): View {
  const { sinks, chosen = sinks[0], paused } = controls;
  const button = (text: string, pressed: boolean, onclick: () => void): View =>
    h('button', { 'aria-pressed': String(pressed), onclick }, text);
  return h(
    'section.card',
    { id: 'tail' },
    h(
      'div.row',
      {},
      h('h2', {}, 'Live tail'),
      quiet('A sample of the changes that this process sends'),
      h(
        'div.row.push',
        {},
        ...sinks.map((sink) => button(sink, sink === chosen, () => controls.choose(sink))),
        button('Pause', paused, controls.togglePause),
      ),
    ),
    entries.length > 0 ? h('ol.tail.mono', {}, ...entries.map(line)) : quiet('Waiting for a change.'),
  );
}

function line({ time, op, table, cells }: TailEntry): View {
  const shown = (value: string | null): View | string => value ?? h('i', {}, 'NULL');
  const values = cells.map(({ name, value, old }) =>
    h(
      'span.cell',
      {},
      h('i', {}, `${name}=`),
      ...(old === undefined ? [shown(value)] : [h('del', {}, shown(old)), h('ins', {}, shown(value))]),
    ),
  );
  const title = cells.map(({ name, value }) => `${name} = ${value ?? 'NULL'}`).join('\n');
  return h(
    'li',
    {},
    h('i', {}, clock(time)),
    tag(TONES[op], op),
    h('span', {}, table),
    h('span', { title }, ...values),
  );
}
