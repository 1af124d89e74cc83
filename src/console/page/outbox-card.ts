import { formatSeconds } from '../../app/format-seconds.ts';
import type { LetterView, Overview, SagaView, Troubles } from '../routes.ts';
import { h, type View } from './view.ts';
import { clock, count, figure, notice, pill, quiet, tag, type Tone } from './widgets.ts';

const SAGA_TONES: Record<SagaView['status'], Tone> = {
  running: 'info',
  compensating: 'warn',
  stuck: 'bad',
  completed: 'good',
  compensated: 'idle',
};
const STEP_TONES: Record<string, Tone> = {
  sent: 'idle',
  done: 'good',
  refused: 'bad',
  'timed out': 'bad',
  stuck: 'bad',
};

export interface OutboxControls {
  retry(letter: LetterView): void;
  discard(letter: LetterView): void;
  findSaga(id: string): void;
}

export function outboxCard(
  outbox: NonNullable<Overview['outbox']>,
  troubles: Troubles | undefined,
  controls: OutboxControls,
): View {
  const { table, relay, relays, sent, pending, oldestAgeMs, groups = [], deadLetters, sagas, problems } = outbox;
  const number = (value: number | undefined): string => (value === undefined ? '–' : count(value));
  const groupLags = new Map<string, number>();
  for (const { group, lag } of groups) groupLags.set(group, lag + (groupLags.get(group) ?? 0));
  const search = h('input.push', {
    type: 'search',
    placeholder: 'Find a saga by its id',
    'aria-label': 'Find a saga by its id',
    onchange: ({ target }) => controls.findSaga(target.value.trim()),
  });
  return h(
    'section.card',
    { id: 'outbox' },
    h(
      'div.row',
      {},
      h('h2', {}, 'Outbox'),
      quiet(table ? `${table} · ${relay} relay` : ''),
      relays ? pill('good', 'relaying') : pill('bad', 'no relay'),
    ),
    h(
      'div.figures',
      {},
      sent === undefined
        ? figure('Relays', number(relays), 'in the application')
        : figure('Relayed', count(sent), 'by this process'),
      figure(
        'Pending',
        number(pending),
        oldestAgeMs === undefined ? 'events' : `for up to ${formatSeconds(oldestAgeMs / 1000)}`,
      ),
      figure('Dead letters', number(deadLetters?.parked), `parked · ${number(deadLetters?.retrying)} retrying`),
      figure('Sagas', number(sagas && sagas.running + sagas.compensating), `under way · ${number(sagas?.stuck)} stuck`),
      ...Array.from(groupLags, ([group, lag]) => figure(`Group ${group}`, count(lag), 'behind')),
    ),
    h(
      'div.halves',
      {},
      h(
        'div.stack',
        { id: 'letters' },
        h('div.row', {}, h('h3', {}, 'Failed events')),
        ...orNone(troubles?.letters.map((letter) => letterItem(letter, controls))),
      ),
      h(
        'div.stack',
        { id: 'sagas' },
        h('div.row', {}, h('h3', {}, 'Saga histories'), search),
        ...orNone(troubles?.sagas.map(sagaItem)),
      ),
    ),
    ...problems.map((problem) => notice('bad', problem)),
  );
}

const orNone = (items: View[] | undefined): View[] => (items?.length ? items : [quiet(items ? 'None.' : 'Loading…')]);

function letterItem(letter: LetterView, controls: OutboxControls): View {
  const { number, consumer, type, key, status, attempts, holding, error, payload } = letter;
  return h(
    'article.item.stack',
    { id: `letter-${number}` },
    h(
      'div.row',
      {},
      tag(status === 'parked' ? 'bad' : 'warn', status),
      h('strong', {}, type),
      h('code', {}, key ?? ''),
      h('button.push.info', { onclick: () => controls.retry(letter) }, 'Retry'),
      h('button.bad', { onclick: () => controls.discard(letter) }, 'Discard'),
    ),
    h('p.error', {}, error),
    h('code', {}, payload),
    quiet(`No. ${number} · consumer ${consumer} · attempts: ${attempts} · later events held: ${holding}`),
  );
}

function sagaItem({ name, id, status, step, history }: SagaView): View {
  const steps = history.map(({ at, what, step, detail }) =>
    h(
      'li',
      {},
      quiet(clock(at)),
      tag(STEP_TONES[what] ?? 'warn', what),
      h('span', {}, `${step} `, quiet(detail ?? '')),
    ),
  );
  return h(
    'details.item',
    { id: `saga-${name}-${id}` },
    h(
      'summary.row',
      {},
      tag(SAGA_TONES[status], status),
      h('strong', {}, name),
      h('code', {}, id),
      h('span.quiet.push', {}, `at ${step} ▾`),
    ),
    h('ol.history', {}, ...steps),
  );
}
