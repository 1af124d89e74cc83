import { TailraceError } from '../../change/error.ts';
import type { Subscription } from '../consume/dispatcher.ts';
import { Instead, type Work } from '../consume/work.ts';
import { digest, type Message } from '../message.ts';
import { toJson } from '../schema.ts';
import { sql } from '../sql/statement.ts';
import { Refusal, type CommandType } from './command.ts';
import { replyEvent, type Outcome, type Route } from './wire.ts';

type Status = 'done' | 'refused' | 'undone';

/**
 * Wraps a command's handler so that it replies, and runs once for each step however often the saga sends it. A
 * compensation that comes first leaves a tombstone, and then neither it nor its command runs.
 */
export function participate<Tx>(subscription: Subscription<Tx>, command: CommandType, handle: Work<Tx>): Work<Tx> {
  const { store, emitter } = subscription;
  const { dialect } = store;
  const table = sql`${store.schema}.saga_steps`;

  /** Locks the step's row, and gives what it held. If there was none, it now holds this. */
  const claim = async (
    tx: Tx,
    token: string,
    status: Status,
    reply: string | null = null,
  ): Promise<{ status: Status; reply: string | null } | undefined> => {
    const run = store.within(tx);
    if (
      await dialect.insertNew(
        run,
        sql`INSERT INTO ${table} (token, status, reply) VALUES (${token}, ${status}, ${reply})`,
      )
    )
      return undefined;
    const [row] = await run<{ state: Status; reply: string | null }>(
      sql`SELECT status AS state, ${dialect.text(sql`reply`)} AS reply FROM ${table} WHERE token = ${token} FOR UPDATE`,
    );
    return { status: row!.state, reply: row!.reply };
  };
  const outcomeOf = ({ status, reply }: { status: Status; reply: string | null }): Outcome =>
    status === 'done'
      ? { outcome: 'done', data: JSON.parse(reply ?? 'null') }
      : { outcome: 'refused', reason: JSON.parse(reply ?? '"It was undone."') as string };

  const perform = async (message: Message, tx: Tx, token: string): Promise<Outcome> => {
    const earlier = await claim(tx, token, 'done');
    if (earlier) return outcomeOf(earlier);
    const answer = await handle(message, tx);
    if (!command.reply) return { outcome: 'done' };
    const { json } = await toJson(command.reply, answer, `reply to ${command.type}`);
    await store.within(tx)(sql`UPDATE ${table} SET reply = ${json} WHERE token = ${token}`);
    return outcomeOf({ status: 'done', reply: json });
  };

  const compensate = async (
    message: Message,
    tx: Tx,
    token: string,
    undoes: NonNullable<Route['undoes']>,
  ): Promise<Outcome> => {
    const earlier = await claim(tx, token, 'undone');
    // If someone else handles the command, we cannot know that it did not run.
    if (earlier ? earlier.status === 'done' : !subscription.workFor(undoes)) await handle(message, tx);
    if (earlier)
      await store.within(tx)(sql`UPDATE ${table} SET status = 'undone', reply = NULL WHERE token = ${token}`);
    return { outcome: 'done' };
  };

  const refuse = async (tx: Tx, route: Route, token: string, { message: reason, retry }: Refusal): Promise<unknown> => {
    if (retry || route.undoes) return emitter.emit(tx, replyEvent(route, { outcome: 'busy', reason }));
    const earlier = await claim(tx, token, 'refused', JSON.stringify(reason));
    return emitter.emit(tx, replyEvent(route, earlier ? outcomeOf(earlier) : { outcome: 'refused', reason }));
  };

  return async (message, tx) => {
    if (message.headers.saga === undefined) return handle(message, tx);
    const route = routeOf(message.headers.saga);
    const token = digest(`${route.run} ${route.step}`);
    try {
      const outcome = await (route.undoes ? compensate(message, tx, token, route.undoes) : perform(message, tx, token));
      return await emitter.emit(tx, replyEvent(route, outcome));
    } catch (error) {
      throw error instanceof Refusal ? new Instead<Tx>((_, fresh) => refuse(fresh, route, token, error)) : error;
    }
  };
}

function routeOf(header: string): Route {
  const route = JSON.parse(header) as Route;
  if ([route.name, route.id, route.run, route.step].every((part) => typeof part === 'string')) return route;
  throw new TailraceError('rejected', 'The "saga" header lacks the name, the id, the run or the step.');
}
