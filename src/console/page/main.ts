import type { LetterView, Overview, Troubles } from '../routes.ts';
import { browser } from './browser.ts';
import { flowCard } from './flow-card.ts';
import { outboxCard } from './outbox-card.ts';
import { tailCard } from './tail-card.ts';
import { draw, h, type View } from './view.ts';
import { notice, pill } from './widgets.ts';

const REFRESH_MS = 1000;
const TROUBLES_MS = 3000;
const TIMEOUT_MS = 15_000;
const TOKEN = 'tailrace-token';

interface State {
  overview?: Overview;
  troubles?: Troubles;
  tailed?: string;
  /** The tail as it stood when it was paused. */
  paused?: Overview['tail'] | undefined;
  saga?: string;
  /** Why the figures are not fresh, why a token is wanted, and why the last click failed. */
  outage?: string | undefined;
  challenge?: string | undefined;
  mishap?: string | undefined;
}

const state: State = {};

function update(changes: State): void {
  Object.assign(state, changes);
  const { overview, challenge, outage } = state;
  if (overview) browser.document.title = `${overview.ok && !outage ? '' : '⚠ '}${overview.name} · Tailrace`;
  draw(browser.document.body, challenge ? [login(challenge)] : [header(), main()]);
}

async function call<Answer>(method: string, path: string, query: Record<string, string>): Promise<Answer> {
  const token = browser.sessionStorage.getItem(TOKEN);
  const response = await fetch(`api/${path}?${new URLSearchParams(query).toString()}`, {
    method,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return (await response.json()) as Answer;
  const reason = await response.text();
  if (response.status === 401) update({ challenge: reason });
  throw new Error(reason);
}

async function loadOverview(): Promise<void> {
  try {
    const overview = await call<Overview>('GET', 'overview', { tail: state.tailed ?? '' });
    update({ overview, outage: undefined, challenge: undefined });
  } catch (error) {
    update({ outage: `Tailrace does not answer, so these figures are old. ${(error as Error).message}` });
  }
}

async function loadTroubles(): Promise<void> {
  if (!state.overview?.outbox) return;
  // The overview says why the outbox cannot be read.
  const troubles = await call<Troubles>('GET', 'troubles', { saga: state.saga ?? '' }).catch(() => undefined);
  if (troubles) update({ troubles });
}

function changeLetter(verb: string, { number }: LetterView): void {
  void call('POST', verb, { number: String(number) })
    .then(
      () => update({ mishap: undefined }),
      (error: Error) => update({ mishap: error.message }),
    )
    .then(loadTroubles);
}

function header(): View {
  const { overview, outage } = state;
  const verdict = outage
    ? pill('bad', 'No connection')
    : overview?.ok
      ? pill('good', 'All is well')
      : pill('bad', 'Needs attention');
  return h(
    'header',
    {},
    h('img', { src: 'icon.svg', alt: '' }),
    h('h1', {}, 'Tailrace ', h('span', {}, overview ? `/ ${overview.name}` : '')),
    h('code.quiet.push', {}, overview?.source),
    !!(overview ?? outage) && verdict,
  );
}

function main(): View {
  const { overview, troubles, outage, mishap, tailed, paused } = state;
  const { flows = [], outbox, tail = [], name = '' } = overview ?? {};
  return h(
    outage ? 'main.outdated' : 'main',
    {},
    !!outage && notice('bad', { message: outage }),
    ...flows.map((flow) => flowCard(name, flow)),
    !!mishap && notice('bad', { message: mishap }),
    outbox &&
      outboxCard(outbox, troubles, {
        retry: (letter) => changeLetter('retry', letter),
        discard(letter) {
          if (browser.confirm(`Discard ${letter.type} for good? ${letter.consumer} will never get it.`))
            changeLetter('discard', letter);
        },
        findSaga(saga) {
          update({ saga });
          void loadTroubles();
        },
      }),
    flows.length > 0 &&
      tailCard(paused ?? tail, {
        sinks: flows.map(({ status }) => status.name),
        chosen: tailed,
        paused: !!paused,
        choose(sink) {
          update({ tailed: sink, paused: undefined });
          void loadOverview();
        },
        togglePause: () => update({ paused: paused ? undefined : tail }),
      }),
  );
}

function login(challenge: string): View {
  const field = h('input', {
    type: 'password',
    placeholder: 'Token, then Enter',
    'aria-label': 'Token',
    autofocus: '',
    onchange({ target }) {
      browser.sessionStorage.setItem(TOKEN, target.value.replaceAll(/[^ -~]/g, '').trim());
      void loadOverview();
    },
  });
  return h('section.card.login', {}, h('h1', {}, 'Tailrace'), h('p.quiet', {}, challenge), field);
}

async function keepLoading(load: () => Promise<void>, everyMs: number): Promise<never> {
  for (;;) {
    if (!browser.document.hidden) await load();
    await new Promise((resolve) => setTimeout(resolve, everyMs));
  }
}

await loadOverview();
await Promise.all([keepLoading(loadOverview, REFRESH_MS), keepLoading(loadTroubles, TROUBLES_MS)]);
