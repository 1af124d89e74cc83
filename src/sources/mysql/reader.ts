import type { FlowContext } from '../../change/context.ts';
import { explain, TailraceError } from '../../change/error.ts';
import { LOG_LANE, type Batch, type Database, type Reader, type Resume } from '../../change/source.ts';
import { Log } from './binlog/log.ts';
import { createDatabase } from './copy/database.ts';
import { isGtidSet, parseGtidSet, type GtidSet } from './gtids.ts';
import { holdLock, lockName } from './lock.ts';
import type { Options } from './options.ts';
import { readPosition, touched, type Position } from './position.ts';
import { inspect } from './preflight.ts';
import { Layouts } from './schema/layouts.ts';
import { Scope } from './schema/scope.ts';
import { survey } from './schema/survey.ts';
import { Server } from './server.ts';
import { Stream } from './stream.ts';

export class MysqlReader implements Reader {
  readonly lanes: readonly string[] = [LOG_LANE];
  readonly database: Database;
  readonly #server: Server;
  readonly #options: Options;
  readonly #context: FlowContext;
  readonly #signal: AbortSignal;
  #startAfter: string | undefined;
  #stream: Stream | undefined;

  constructor(options: Options, context: FlowContext, signal: AbortSignal) {
    this.#server = new Server(options.url);
    this.#options = options;
    this.#context = context;
    this.#signal = signal;
    this.#startAfter = options.start_after;
    this.database = createDatabase(this.#server, () => this.#stream && touched(this.#stream.position), context.log);
    signal.addEventListener('abort', this.#close);
  }

  async lock(): Promise<void> {
    this.#signal.throwIfAborted();
    await holdLock(this.#server, lockName(this.#options, this.#context));
    const { faults, warnings } = await inspect(this.#server, this.#options, this.#context);
    if (faults.length > 1) throw new TailraceError(faults[0]!.code, faults.map(explain).join('\n'));
    if (faults[0]) throw faults[0];
    for (const warning of warnings) this.#context.log.warn({}, explain(warning));
  }

  async *stream({ positions, tables, batchBytes }: Resume): AsyncGenerator<Batch> {
    const server = this.#server;
    const saved = readPosition(positions);
    let log: Log | undefined;
    try {
      const facts = await server.facts();
      log = await Log.open(server, saved ?? (await this.#start(tables.length === 0)));
      // The catalog must show all DDL that the stream will not.
      if (!saved) await server.awaitVisible(touched(log.position()));
      const scope = new Scope(this.#options, this.#context.selection, facts);
      const found = await survey(server, (table) => scope.includes(table), !this.#options.insertsOnly);
      const layouts = new Layouts(scope, this.#context, facts.dialect, saved?.moved);
      layouts.start(found, tables, saved !== undefined);
      this.#stream = new Stream(server, log, layouts, this.#options, this.#context);
      yield* this.#stream.batches(batchBytes);
    } catch (error) {
      if (!this.#signal.aborted) throw error;
    } finally {
      log?.close();
    }
  }

  /** The server keeps its binlogs by age, whoever has read them. */
  acknowledge(): void {}

  async release(): Promise<void> {
    this.#signal.removeEventListener('abort', this.#close);
    this.#close();
  }

  readonly #close = (): void => this.#server.close();

  async #start(isFirstRun: boolean): Promise<Position> {
    const { dialect } = await this.#server.facts();
    const after = isFirstRun ? this.#startAfter : undefined;
    // If that is a gap, the next try starts from now.
    this.#startAfter = undefined;
    if (after !== undefined) return { v: 1, dialect, gtids: (await this.#gtidsAt(after)).toString() };
    const began = dialect === 'mariadb' ? await this.#server.endOfLog() : undefined;
    return { v: 1, dialect, gtids: (await this.#server.head()).toString(), began };
  }

  async #gtidsAt(place: string): Promise<GtidSet> {
    const { dialect } = await this.#server.facts();
    const [, file, offset] = (dialect === 'mariadb' && /^(.+\.\d+):(\d+)$/.exec(place)) || [];
    const text = file ? await this.#server.value('SELECT BINLOG_GTID_POS(?, ?)', [file, Number(offset)]) : place;
    if (text === undefined) throw new TailraceError('gap', `The binlog no longer has ${place}.`);
    if (file || isGtidSet(dialect, text)) return parseGtidSet(dialect, text);
    throw new TailraceError('config', `start_after is not a GTID set of this kind of server: ${place}`, {
      remedy: 'Use the "gtids" of the offset to take over from. On MariaDB, file:offset will do too.',
    });
  }
}
