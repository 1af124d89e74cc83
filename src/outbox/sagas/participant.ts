import { TailraceError } from '../../change/error.ts';
import type { Subscription } from '../consume/dispatcher.ts';
import { Instead, type Act, type Work } from '../consume/work.ts';
import { digest, type Message } from '../message.ts';
import { toJson } from '../schema.ts';
import { frequent, sql } from '../sql/statement.ts';
import { Refusal, type CommandType } from './command.ts';
import { replyEvent, type Outcome, type Route } from './wire.ts';

/** A participant's note of one step of one saga. */
interface Note {
  readonly state: 'done' | 'refused' | 'undone';
  /** As JSON: the reply, or the reason for the refusal. */
  readonly reply: string | null;
}

const DONE: Note = { state: 'done', reply: null };
const UNDONE: Note = { state: 'undone', reply: null };

/**
 * Wraps a command's handler so that it replies, and runs once for each step however often the saga sends it. A
 * compensation that comes first leaves a tombstone, and then neither it nor its command runs.
 */
export function participate<Tx>(
  subscription: Subscription<Tx>,
  command: CommandType,
  handle: (message: Message, tx: Tx) => Promise<unknown>,
): Work<Tx> {
  const { store, emitter } = subscription;
  const { dialect } = store;
  const table = sql`${store.schema}.saga_steps`;

  /** Locks the step's note, and gives what it said. If there was none, it now says this. */
  const claim = async (tx: Tx, route: Route, { state, reply }: Note): Promise<Note | undefined> => {
    const run = store.within(tx);
    const token = tokenOf(route);
    const insert = sql`INSERT INTO ${table} (token, status, reply) VALUES (${token}, ${state}, ${reply})`;
    if (await dialect.insertNew(run, frequent(insert))) return undefined;
    const columns = sql`status AS state, ${dialect.text(sql`reply`)} AS reply`;
    return (await run<Note>(sql`SELECT ${columns} FROM ${table} WHERE token = ${token} FOR UPDATE`))[0]!;
  };

  /** Replies, and with `note` rewrites the step's. */
  const reply = (tx: Tx, route: Route, outcome: Outcome, isLast: boolean, note?: Note): Promise<unknown> => {
    const along = note && {
      update: sql`UPDATE ${table} SET status = ${note.state}, reply = ${note.reply} WHERE token = ${tokenOf(route)}`,
    };
    return emitter.emit(tx, replyEvent(route, outcome), { along, isLast });
  };

  const refusing = (route: Route, { message: reason, retry }: Refusal): Work<Tx> => ({
    open: (_, tx) => async (isLast) => {
      if (retry || route.undoes) return reply(tx, route, { outcome: 'busy', reason }, isLast);
      const note: Note = { state: 'refused', reply: JSON.stringify(reason) };
      return reply(tx, route, outcomeOf((await claim(tx, route, note)) ?? note), isLast);
    },
  });

  const openStep = async (message: Message, tx: Tx, header: string): Promise<Act> => {
    const route = routeOf(header);
    const earlier = await claim(tx, route, route.undoes ? UNDONE : DONE);
    const attempt = (): Promise<unknown> =>
      handle(message, tx).catch((error: unknown) => {
        throw error instanceof Refusal ? new Instead(refusing(route, error)) : error;
      });

    const perform: Act = async (isLast) => {
      if (earlier) return reply(tx, route, outcomeOf(earlier), isLast);
      const answer = await attempt();
      if (!command.reply) return reply(tx, route, { outcome: 'done' }, isLast);
      const note: Note = {
        state: 'done',
        reply: (await toJson(command.reply, answer, `reply to ${command.type}`)).json,
      };
      return reply(tx, route, outcomeOf(note), isLast, note);
    };
    const compensate: Act = async (isLast) => {
      // If someone else handles the command, we cannot know that it did not run.
      if (earlier ? earlier.state === 'done' : !subscription.workFor(route.undoes!)) await attempt();
      return reply(tx, route, { outcome: 'done' }, isLast, earlier && UNDONE);
    };
    return route.undoes ? compensate : perform;
  };

  return {
    open: (message, tx) =>
      message.headers.saga === undefined ? () => handle(message, tx) : openStep(message, tx, message.headers.saga),
  };
}

function tokenOf({ run, step }: Route): string {
  return digest(`${run} ${step}`);
}

function outcomeOf({ state, reply }: Note): Outcome {
  const content: unknown = JSON.parse(reply ?? 'null');
  if (state === 'done') return { outcome: 'done', data: content };
  return { outcome: 'refused', reason: state === 'refused' ? (content as string) : 'It was undone.' };
}

function routeOf(header: string): Route {
  const route = JSON.parse(header) as Route;
  if ([route.name, route.id, route.run, route.step].every((part) => typeof part === 'string')) return route;
  throw new TailraceError('rejected', 'The "saga" header lacks the name, the id, the run or the step.');
}
