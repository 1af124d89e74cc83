import type { Tailrace } from '../app/index.ts';
import { renderMetrics } from '../app/metrics.ts';
import type { DeadLetter, SagaRecord } from '../app/outbox.ts';
import type { TailEntry } from '../app/status/live-tail.ts';
import type { FlowReport, Monitor } from '../app/status/monitor.ts';
import type { OutboxReport } from '../app/status/outbox-status.ts';
import { Refusal } from './refusal.ts';

const MAX_LISTED = 20;
const MAX_PAYLOAD = 600;

export interface Reply {
  readonly status?: number;
  readonly type?: string;
  readonly body: string;
}

/** By method and path, as in `GET /health`. */
export type Routes = Readonly<Record<string, (query: URLSearchParams) => Reply | Promise<Reply>>>;

export interface Overview {
  readonly name: string;
  /** With no user and no password. */
  readonly source: string;
  readonly ok: boolean;
  readonly flows: readonly FlowReport[];
  readonly outbox: (OutboxReport & { readonly sent: number | undefined }) | undefined;
  readonly tail: readonly TailEntry[];
}

export interface LetterView extends Pick<
  DeadLetter,
  'number' | 'consumer' | 'status' | 'attempts' | 'error' | 'holding'
> {
  readonly type: string;
  readonly key: string | null;
  readonly payload: string;
}

export type SagaView = Pick<SagaRecord, 'name' | 'id' | 'status' | 'step' | 'history'>;

export interface Troubles {
  readonly letters: readonly LetterView[];
  readonly sagas: readonly SagaView[];
}

export function probeRoutes(monitor: Monitor): Routes {
  const verdict = (passes: boolean): Reply => (passes ? { body: 'ok\n' } : { status: 503, body: 'failing\n' });
  return { 'GET /health': () => verdict(monitor.isHealthy()), 'GET /ready': () => verdict(monitor.isReady()) };
}

export function dataRoutes(app: Tailrace, monitor: Monitor): Routes {
  const changeLetter =
    (verb: 'retry' | 'discard') =>
    async (query: URLSearchParams): Promise<Reply> => {
      const number = query.get('number') ?? '';
      if (!/^\d{1,15}$/.test(number)) throw new Refusal(400, 'Give the dead letter\'s "number".');
      const count = await (await app.outbox()).deadLetters((letters) => letters[verb]({ ids: [number] }));
      if (count === 0) throw new Refusal(404, `Dead letter ${number} is no longer there.`);
      app.log.info({ number }, `The console was used to ${verb} dead letter ${number}.`);
      return json({});
    };
  return {
    'GET /metrics': () => renderMetrics(monitor),
    'GET /api/overview': async (query) => json(await overview(monitor, query.get('tail') ?? undefined)),
    'GET /api/troubles': async (query) => json(await troubles(app, query.get('saga') || undefined)),
    'POST /api/retry': changeLetter('retry'),
    'POST /api/discard': changeLetter('discard'),
  };
}

const json = (value: unknown): Reply => ({ type: 'application/json', body: JSON.stringify(value) });

async function overview(monitor: Monitor, tail: string | undefined): Promise<Overview> {
  const { name, source } = monitor.config;
  const { protocol, host, pathname } = new URL(source.url);
  const { ok, flows, outbox } = await monitor.report();
  return {
    name,
    source: `${protocol}//${host}${pathname}`,
    ok,
    flows,
    outbox: outbox && { ...outbox, sent: monitor.config.outbox && monitor.outboxSent() },
    tail: monitor.tail(tail),
  };
}

/** The sagas that have not ended, or those with this id. */
async function troubles(app: Tailrace, id: string | undefined): Promise<Troubles> {
  const outbox = await app.outbox();
  const letters = await outbox.deadLetters((all) => all.list({ limit: MAX_LISTED }));
  const statuses = id === undefined ? [undefined] : ([undefined, 'completed', 'compensated'] as const);
  const sagas = await outbox.sagas((all) =>
    Promise.all(statuses.map((status) => all.list({ id, status, limit: MAX_LISTED }))),
  );
  return {
    letters: letters.map(({ number, consumer, status, attempts, error, holding, event }) => {
      const payload = event.payload?.toString() ?? '';
      const shown = payload.length > MAX_PAYLOAD ? `${payload.slice(0, MAX_PAYLOAD)}…` : payload;
      return {
        number,
        consumer,
        status,
        attempts,
        error,
        holding,
        type: event.type ?? event.aggregate,
        key: event.key,
        payload: shown,
      };
    }),
    sagas: sagas.flat().map(({ name, id, status, step, history }) => ({ name, id, status, step, history })),
  };
}
