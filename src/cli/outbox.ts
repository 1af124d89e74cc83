import { isUtf8 } from 'node:buffer';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { TailraceError } from '../app/index.ts';
import type { ConfiguredOutbox, DeadLetter, Duration, SagaRecord, SagaStatus } from '../app/outbox.ts';
import { print, withApp } from './invocation.ts';

const JSON_HELP = 'print the report as JSON';
const SAGA_STATUSES: SagaStatus[] = ['running', 'compensating', 'stuck', 'completed', 'compensated'];

function withOutbox(command: Command, work: (outbox: ConfiguredOutbox) => Promise<void>): Promise<void> {
  return withApp(command, async (app) => work(await app.outbox()));
}

export function addOutboxCommands(program: Command): void {
  addReplay(program.command('outbox').description('work on the outbox'));
  addDeadLetters(program.command('dead-letters').description('list, retry or discard the events that failed'));
  addSagas(program.command('sagas').description('list sagas, show one, or retry the stuck ones'));
}

function addReplay(outbox: Command): void {
  outbox
    .command('replay')
    .description('send published events again, with the same ids')
    .option('--since <time>', 'events created from this time on: 2025-03-04T05:06:07Z, or 2h for two hours ago')
    .option('--until <time>', 'events created before this time')
    .option('--key <id>', 'events with this aggregate id')
    .option('--aggregate <type>', 'events of this aggregate type')
    .option('--all', 'every event that is kept')
    .option('--json', JSON_HELP)
    .action((options: Partial<Record<'since' | 'until' | 'key' | 'aggregate' | 'all', string>>, command: Command) =>
      withOutbox(command, async (configured) => {
        const { since, until, key, aggregate, all } = options;
        if ((since ?? until ?? key ?? aggregate ?? all) === undefined) {
          throw new TailraceError('usage', 'Say what to replay: --since, --until, --key, --aggregate or --all.');
        }
        const sent = await configured.replay({
          since: await timeOf(since),
          until: await timeOf(until),
          key,
          aggregate,
        });
        print(command, { sent }, () => `Sent ${counted(sent, 'event')} again.`);
      }),
    );
}

function addDeadLetters(letters: Command): void {
  letters
    .command('list', { isDefault: true })
    .description('show the events that are parked or being retried')
    .option('--consumer <name>', "only this consumer's")
    .option('--limit <count>', 'show at most so many', wholeNumber, 100)
    .option('--json', JSON_HELP)
    .action((options: { consumer?: string; limit: number }, command: Command) =>
      withOutbox(command, async (outbox) => {
        const found = await outbox.deadLetters((all) => all.list(options));
        print(
          command,
          found.map(withReadablePayload),
          () => found.map(describeLetter).join('\n') || 'There are no dead letters.',
        );
      }),
    );

  for (const [verb, description, done] of [
    ['retry', 'give dead letters a fresh set of attempts', 'Will retry'],
    ['discard', 'drop dead letters for good, and let the events behind them through', 'Discarded'],
  ] as const) {
    letters
      .command(`${verb} [ids...]`)
      .description(`${description}; name them by number or by event id`)
      .option('--consumer <name>', "only this consumer's")
      .option('--all', 'all of them')
      .option('--json', JSON_HELP)
      .action((ids: string[], { consumer, all }: { consumer?: string; all?: boolean }, command: Command) =>
        withOutbox(command, async (outbox) => {
          if (ids.length > 0 === Boolean(all))
            throw new TailraceError('usage', `Name the dead letters to ${verb}, or give --all.`);
          const selection = { ids: all ? undefined : ids, consumer };
          const count = await outbox.deadLetters((each) =>
            verb === 'retry' ? each.retry(selection) : each.discard(all && consumer === undefined ? 'all' : selection),
          );
          print(command, { count }, () =>
            count > 0 ? `${done} ${counted(count, 'dead letter')}.` : 'No dead letter matches.',
          );
          if (count === 0 && !all) process.exitCode = 1;
        }),
      );
  }
}

function addSagas(sagas: Command): void {
  sagas
    .command('list', { isDefault: true })
    .description('show the sagas that have not ended, the stuck ones first')
    .option('--name <name>', 'only sagas of this kind')
    .addOption(new Option('--status <status>', 'only those that stand so').choices(SAGA_STATUSES))
    .option('--limit <count>', 'show at most so many', wholeNumber, 100)
    .option('--json', JSON_HELP)
    .action((options: { name?: string; status?: SagaStatus; limit: number }, command: Command) =>
      withOutbox(command, async (outbox) => {
        const found = await outbox.sagas((all) => all.list(options));
        print(
          command,
          found,
          () => found.map(describeSaga).join('\n') || `No saga is ${options.status ?? 'running or stuck'}.`,
        );
      }),
    );

  sagas
    .command('show <name> <id>')
    .description("show one saga's history")
    .option('--json', JSON_HELP)
    .action((name: string, id: string, _: unknown, command: Command) =>
      withOutbox(command, async (outbox) => {
        const saga = await outbox.sagas((all) => all.get(name, id));
        if (!saga) throw new TailraceError('rejected', `There is no ${name} saga with the id ${id}.`);
        const lines = saga.history.map(
          ({ at, step, what, detail }) => `  ${at}  ${step}: ${what}${detail ? ` (${plain(detail)})` : ''}`,
        );
        print(command, saga, () => [describeSaga(saga), ...lines].join('\n'));
      }),
    );

  sagas
    .command('retry [name] [id]')
    .description('have an orchestrator try stuck sagas again: one, those of a kind, or all')
    .option('--json', JSON_HELP)
    .action((name: string | undefined, id: string | undefined, _: unknown, command: Command) =>
      withOutbox(command, async (outbox) => {
        const count = await outbox.sagas((all) => all.retry({ name, id }));
        print(command, { count }, () =>
          count > 0 ? `Will retry ${counted(count, 'saga')}.` : 'No stuck saga matches.',
        );
        if (count === 0 && id !== undefined) process.exitCode = 1;
      }),
    );
}

function describeLetter({ number, consumer, status, attempts, error, holding, since, event }: DeadLetter): string {
  const behind = holding > 0 ? `, holding back ${counted(holding, 'event')}` : '';
  return [
    `${number}  ${plain(`${consumer}: ${event.type} ${event.id}, key ${event.key}`)}`,
    `    ${status} after ${counted(attempts, 'attempt')}, since ${since.toISOString()}${behind}`,
    `    ${plain(error)}`,
  ].join('\n');
}

function withReadablePayload(letter: DeadLetter): object {
  const { payload, ...event } = letter.event;
  const isText = payload === null || isUtf8(Buffer.from(payload));
  const readable = isText ? { payload: payload?.toString() ?? null } : { payloadBase64: payload.toString('base64') };
  return { ...letter, event: { ...event, ...readable } };
}

function describeSaga({ name, id, status, step, startedAt, history }: SagaRecord): string {
  const reason = status === 'stuck' ? `: ${history.findLast(({ what }) => what === 'stuck')?.detail}` : '';
  return plain(`${name} ${id}  ${status} at ${step}, started ${startedAt.toISOString()}${reason}`);
}

/** Keys and errors are other people's text, and must not steer the terminal. */
function plain(text: string): string {
  return text.replaceAll(/\p{Cc}+/gu, ' ');
}

function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number from 1 up.');
}

async function timeOf(text: string | undefined): Promise<Date | undefined> {
  if (text === undefined) return undefined;
  const { DURATION, milliseconds } = await import('../app/outbox.ts');
  if (DURATION.test(text)) return new Date(Date.now() - milliseconds(text as Duration));
  // Without its zone, a time means one thing here and another on the server.
  const time = /^\d{4}-\d\d-\d\d([T ].*(Z|[+-]\d\d:?\d\d))?$/i.test(text) ? new Date(text) : undefined;
  if (time && !Number.isNaN(time.getTime())) return time;
  throw new TailraceError(
    'usage',
    `"${text}" is not a time with its zone, as in 2025-03-04T05:06:07Z, or an age, as in 2h.`,
  );
}
