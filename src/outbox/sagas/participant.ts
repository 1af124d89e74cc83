import { TailraceError } from '../../change/error.ts';
import type { Subscription } from '../consume/dispatcher.ts';
import { Instead, type Work } from '../consume/work.ts';
import { digest, type Message } from '../message.ts';
import { toJson } from '../schema.ts';
import { sql, type Statement } from '../sql/statement.ts';
import { Refusal, type CommandType } from './command.ts';
import { replyEvent, type Outcome, type Route } from './wire.ts';

/** A participant's note of one step of one saga. */
interface Note {
  readonly state: 'done' | 'refused' | 'undone';
  /** As JSON: the reply, or the reason for the refusal. */
  readonly reply: string | null;
}

/**
 * Wraps a command's handler so that it replies, and runs once for each step however often the saga sends it. A
 * compensation that comes first leaves a tombstone, and then neither it nor its command runs.
 */
export function participate<Tx>(subscription: Subscription<Tx>, command: CommandType, handle: Work<Tx>): Work<Tx> {
  const { store, emitter } = subscription;
  const { dialect } = store;
  const table = sql`${store.schema}.saga_steps`;

  /** Locks the step's note, and gives what it said. If there was none, it now says this. */
  const claim = async (tx: Tx, route: Route, { state, reply }: Note): Promise<Note | undefined> => {
    const run = store.within(tx);
    const token = tokenOf(route);
    const insert = sql`INSERT INTO ${table} (token, status, reply) VALUES (${token}, ${state}, ${reply})`;
    if (await dialect.insertNew(run, insert)) return undefined;
    const columns = sql`status AS state, ${dialect.text(sql`reply`)} AS reply`;
    return (await run<Note>(sql`SELECT ${columns} FROM ${table} WHERE token = ${token} FOR UPDATE`))[0]!;
  };
  const rewrite = (route: Route, { state, reply }: Note): Statement =>
    sql`UPDATE ${table} SET status = ${state}, reply = ${reply} WHERE token = ${tokenOf(route)}`;

  const perform = async (message: Message, tx: Tx, route: Route): Promise<unknown> => {
    const earlier = await claim(tx, route, { state: 'done', reply: null });
    if (earlier) return emitter.emit(tx, replyEvent(route, outcomeOf(earlier)));
    const answer = await handle(message, tx);
    if (!command.reply) return emitter.emit(tx, replyEvent(route, { outcome: 'done' }));
    const note: Note = { state: 'done', reply: (await toJson(command.reply, answer, `reply to ${command.type}`)).json };
    return emitter.emit(tx, replyEvent(route, outcomeOf(note)), rewrite(route, note));
  };

  const compensate = async (message: Message, tx: Tx, route: Route): Promise<unknown> => {
    const note: Note = { state: 'undone', reply: null };
    const earlier = await claim(tx, route, note);
    // If someone else handles the command, we cannot know that it did not run.
    if (earlier ? earlier.state === 'done' : !subscription.workFor(route.undoes!)) await handle(message, tx);
    return emitter.emit(tx, replyEvent(route, { outcome: 'done' }), earlier && rewrite(route, note));
  };

  const refuse = async (tx: Tx, route: Route, { message: reason, retry }: Refusal): Promise<unknown> => {
    if (retry || route.undoes) return emitter.emit(tx, replyEvent(route, { outcome: 'busy', reason }));
    const note: Note = { state: 'refused', reply: JSON.stringify(reason) };
    return emitter.emit(tx, replyEvent(route, outcomeOf((await claim(tx, route, note)) ?? note)));
  };

  return async (message, tx) => {
    if (message.headers.saga === undefined) return handle(message, tx);
    const route = routeOf(message.headers.saga);
    try {
      return await (route.undoes ? compensate : perform)(message, tx, route);
    } catch (error) {
      throw error instanceof Refusal ? new Instead<Tx>((_, fresh) => refuse(fresh, route, error)) : error;
    }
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
