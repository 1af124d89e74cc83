import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../change/change.ts';
import { explain, hasCode, isTransient, messageOf, TailraceError } from '../change/error.ts';
import type { Claim } from '../change/sink.ts';
import type { Reader } from '../change/source.ts';
import { copyTables, sendQueuedKeys } from './backfill.ts';
import { encodeRecord, LANES, LAST_ERROR, type ErrorRecord } from './checkpoint.ts';
import { wait } from './commands.ts';
import { repairTables } from './compare.ts';
import type { FlowOptions } from './flow-options.ts';
import { sendHeartbeats } from './heartbeat.ts';
import { Intake } from './intake.ts';
import { serveRequests } from './serve-requests.ts';
import { Session } from './session.ts';

const FIRST_RETRY_MS = 100;
const LAST_RETRY_MS = 3000;
const STANDBY_RETRY_MS = 500;
/** How long a stop waits for the sink to take what was already sent. */
const DRAIN_MS = 10_000;

export type FlowState = 'idle' | 'starting' | 'standby' | 'running' | 'waiting' | 'stopped';

/** One source into one sink. It takes ownership, and after any doubt gives it up and starts again from the checkpoint. */
export class Flow {
  readonly options: FlowOptions;
  state: FlowState = 'idle';
  /** Why it is waiting or stopped. */
  error: unknown;
  /** While it owns the sink. */
  session: Session | undefined;
  /** How many changes the sink has taken. */
  delivered: number = 0;
  /** Each is called with the changes of every write as it starts. */
  readonly listeners: Set<(changes: readonly Change[]) => void> = new Set();

  constructor(options: FlowOptions) {
    this.options = options;
  }

  /**
   * Runs until `stopping` aborts or, with `once`, until all that was committed at its start has arrived. Waits out what
   * can mend by itself, and rejects with anything else.
   */
  async run(stopping: AbortSignal, { once = false }: { once?: boolean } = {}): Promise<void> {
    this.state = 'starting';
    for (let pause = FIRST_RETRY_MS; !stopping.aborted; pause = Math.min(2 * pause, LAST_RETRY_MS)) {
      const startedAt = performance.now();
      try {
        await this.#own(stopping, once);
        break;
      } catch (error) {
        if (stopping.aborted && (isTransient(error) || error === stopping.reason)) break;
        await this.#report(error);
        if (!isTransient(error)) throw error;
        if (once && hasCode(error, 'busy') && pause > STANDBY_RETRY_MS && (await this.#ownerDelivers(stopping))) break;
        if (performance.now() - startedAt > LAST_RETRY_MS) pause = FIRST_RETRY_MS;
        await sleep(hasCode(error, 'busy') ? STANDBY_RETRY_MS : pause, undefined, { signal: stopping }).catch(() => {});
      }
    }
    this.state = 'idle';
  }

  #ownerDelivers(stopping: AbortSignal): Promise<boolean> {
    return wait(this, stopping).then(
      () => true,
      () => false,
    );
  }

  async #own(stopping: AbortSignal, once: boolean): Promise<void> {
    const { source, sink } = this.options;
    const ending = new AbortController();
    const finished = new AbortController();
    const stop = (): void => {
      if (!this.session) return ending.abort(stopping.reason);
      const deadline = setTimeout(() => ending.abort(stopping.reason), DRAIN_MS);
      finished.signal.addEventListener('abort', () => clearTimeout(deadline));
    };
    stopping.addEventListener('abort', stop, { signal: finished.signal });

    let reader: Reader | undefined;
    let claim: Claim | undefined;
    let undo = false;
    try {
      // A sink that refuses us should do so before anything is made on the source.
      await sink.store.read(LANES);
      reader = await source.lock(ending.signal);
      claim = await sink.claim(reader.lanes);
      ending.signal.throwIfAborted();
      this.session = new Session(this.options, reader, claim, ending, this.#count);
      await this.#serve(this.session, ending, stopping, once);
    } catch (error) {
      undo = !isTransient(error) && !this.session?.saved;
      throw error;
    } finally {
      this.session = undefined;
      finished.abort();
      ending.abort();
      await claim?.release();
      await reader?.release(undo);
    }
  }

  async #serve(session: Session, ending: AbortController, stopping: AbortSignal, once: boolean): Promise<void> {
    const fail = (error: unknown): void => ending.abort(error);
    const intake = new Intake(session);
    intake.run(stopping).catch(fail);
    const work = async (): Promise<void> => {
      await session.pulse.until(() => intake.started || stopping.aborted);
      if (!stopping.aborted) {
        this.#running();
        const backfill = session.reader.database ? [copyTables, sendQueuedKeys, repairTables] : [];
        const loops = [intake.settleMarkers(), serveRequests(session, fail), ...backfill.map((loop) => loop(session))];
        if (!once) loops.push(sendHeartbeats(session));
        // Its mark also answers whoever marked before the slot was ready, or before the last owner died.
        const caughtUp = session.catchUp().catch((error: unknown) => {
          // A lane that is stopped has said so, and the others go on.
          if (once || !hasCode(error, 'undecodable')) throw error;
        });
        for (const loop of [...loops, caughtUp]) loop.catch(fail);
        await Promise.race([...(once ? [caughtUp] : []), aborted(stopping, session.signal)]);
      }
      await session.delivery.flush();
    };
    stopping.addEventListener('abort', () => session.pulse.notify(), { signal: session.signal });
    await Promise.race([work(), aborted(session.signal).then(() => session.signal.throwIfAborted())]);
  }

  readonly #count = (changes: readonly Change[], written: Promise<unknown>): void => {
    const { length } = changes;
    for (const listener of this.listeners) listener(changes);
    written.then(
      () => (this.delivered += length),
      () => {},
    );
  };

  #running(): void {
    this.state = 'running';
    this.error = undefined;
    this.options.log.info({}, 'Streaming.');
  }

  /** Says each new cause once, and leaves it where `status` and `wait` find it. */
  async #report(error: unknown): Promise<void> {
    const { sink, log } = this.options;
    const repeated = this.error !== undefined && messageOf(error) === messageOf(this.error);
    this.error = error;
    this.state = hasCode(error, 'busy') ? 'standby' : isTransient(error) ? 'waiting' : 'stopped';
    if (repeated) return;
    if (this.state === 'standby') return log.info({}, `Standing by. ${messageOf(error)}`);
    if (this.state === 'waiting') log.warn({}, `Trying again. ${explain(error)}`);
    if (hasCode(error, 'fenced')) return;

    const { code, remedy } = error instanceof TailraceError ? error : { code: 'internal', remedy: undefined };
    const record: ErrorRecord = { code, message: messageOf(error), remedy, at: Date.now() };
    try {
      if ((await sink.store.read(LANES)).size > 0) await sink.store.write({ [LAST_ERROR]: encodeRecord(record) });
    } catch {
      // The sink may be the very thing that is down.
    }
  }
}

/** Resolves when `signal` aborts, and stops listening when `until` does. */
async function aborted(signal: AbortSignal, until?: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort', until && { signal: until }).catch(() => {});
}
