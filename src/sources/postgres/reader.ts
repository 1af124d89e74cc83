import { setTimeout as sleep } from 'node:timers/promises';
import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import { LOG_LANE, type Batch, type Database, type Positions, type Reader, type Resume } from '../../change/source.ts';
import type { PostgresSession } from '../../clients/postgres-session.ts';
import type { Wire } from '../../clients/postgres-wire.ts';
import { Capture } from './capture.ts';
import { CatalogWatch } from './catalog-watch.ts';
import { PostgresDatabase } from './database.ts';
import { gapBefore, gapInReplay } from './gap.ts';
import { Layouts } from './layouts.ts';
import { writeMarker } from './markers.ts';
import type { Options } from './options.ts';
import { messageTable } from './messages.ts';
import { Decoder } from './pgoutput.ts';
import { fromPositions, toPositions, type Origin } from './position.ts';
import { readServer, serverFaults, type Server } from './preflight.ts';
import { dropPublication } from './publication.ts';
import { busy, Replication } from './replication.ts';
import { defaultName, dropSlot, readSlot, type Slot } from './slot.ts';
import { Stream } from './stream.ts';
import { temporaryName } from './temporary-name.ts';
import { Visibility } from './visibility.ts';

const WATCH_INTERVAL_MS = 2000;
const WAL_SEGMENT_BYTES = 16 * 1024 * 1024;

/** A slot while we hold it. */
export class PostgresReader implements Reader {
  readonly lanes: readonly string[] = [LOG_LANE];
  readonly #session: PostgresSession;
  readonly #options: Options;
  readonly #context: FlowContext;
  readonly #passedOver: Set<string>;
  readonly #released = new AbortController();
  readonly #visibility: Visibility;
  readonly #database: PostgresDatabase;
  #server!: Server;
  #slotName!: string;
  #slot!: Slot;
  #capture: Capture | undefined;
  #watch!: CatalogWatch;
  #layouts!: Layouts;
  #replication: Replication | undefined;
  #wire: Wire | undefined;
  #madeSlot = false;
  #slotIsNew = false;
  #metGap = false;

  constructor(session: PostgresSession, options: Options, context: FlowContext, passedOver: Set<string>) {
    this.#passedOver = passedOver;
    this.#session = session;
    this.#options = options;
    this.#context = context;
    this.#visibility = new Visibility(session.query, this.#released.signal);
    this.#database = new PostgresDatabase({
      url: options.url,
      query: session.query,
      signal: this.#released.signal,
      visibility: this.#visibility,
      liveDefinition: (table) => this.#layouts.liveDefinition(table),
      refresh: () => this.#watch.refresh(),
    });
  }

  get database(): Database {
    return this.#database;
  }

  /** The publication comes before the slot, because decoding sees the catalog as it was. */
  async lock(signal: AbortSignal): Promise<void> {
    const { query } = this.#session;
    const options = this.#options;
    this.#server = await readServer(query);
    for (const fault of serverFaults(this.#server)) throw fault;
    this.#slotName = options.slot ?? defaultName(this.#context);
    const slot = options.temporary ? undefined : await readSlot(query, this.#slotName);
    if (slot) checkSlot(this.#slotName, slot);

    this.#replication = await Replication.open(options.url, this.#server);
    signal.throwIfAborted();
    signal.addEventListener('abort', () => this.#released.abort(), { signal: this.#released.signal });
    if (options.temporary) this.#slotName = await temporaryName(query, this.#replication.pid);
    const publication = options.publication ?? (options.temporary ? this.#slotName : defaultName(this.#context));
    this.#capture = new Capture(this.#session, publication, options, this.#context, this.#passedOver);
    this.#capture.resumes = slot !== undefined;
    this.#watch = new CatalogWatch(query, this.#capture);
    await this.#watch.refresh();

    const usable = slot && !slot.lost && !this.#capture.created;
    if (slot && !usable) await dropSlot(query, this.#slotName);
    await this.#start(!usable);
    this.#madeSlot = !slot;
    this.#slotIsNew = !usable;
    this.#keepWatch().catch((error: unknown) => this.#wire!.fail(error));
  }

  async *stream(from: Resume): AsyncGenerator<Batch> {
    if (this.#metGap) await this.#renewSlot();
    const replication = this.#replication!;
    const { history } = replication;
    const { confirmed } = this.#slot;
    const origin: Origin = {
      system: history.system,
      timeline: history.timeline,
      database: this.#server.databaseOid,
      publication: this.#watch.live.publicationOid,
    };
    const saved = fromPositions(from.positions);
    const { take_over, start_after = confirmed, messages } = this.#options;
    if (take_over && !saved && !this.#metGap && this.#slotIsNew) throw nothingToTakeOver(this.#slotName);
    this.#capture!.require(saved || from.tables.length > 0 ? from.tables.map(({ table }) => table) : undefined);
    if (saved) this.#refuseGap(gapBefore(saved, origin, history, confirmed));
    await writeMarker(this.#session.query, 'head');
    if (saved?.unseen) await this.#visibility.inherit(saved.unseen);

    const start = !this.#metGap && BigInt(start_after) > BigInt(confirmed) ? start_after : confirmed;
    const decoder = new Decoder(
      saved ?? { lsn: start },
      this.#visibility.streamed,
      messages ? messageTable(this.#server.database) : undefined,
    );
    this.#layouts = new Layouts(this.#watch, this.#context.selection, from.tables);
    yield* new Stream({
      wire: this.#wire!,
      decoder,
      layouts: this.#layouts,
      watch: this.#watch,
      visibility: this.#visibility,
      positionsOf: (progress) => toPositions({ ...origin, ...progress, unseen: this.#visibility.range }),
      checkReplay: () => this.#refuseGap(saved && gapInReplay(saved, confirmed, decoder.replayed)),
      answerServer: (received) => replication.answer(received),
      holdsOldWal: () => this.#slot.retainedThoughConfirmed > WAL_SEGMENT_BYTES,
    }).batches(from.batchBytes);
  }

  acknowledge(positions: Positions): void {
    const position = fromPositions(positions);
    if (position) this.#replication?.confirm(BigInt(position.lsn));
  }

  async release(undo: boolean): Promise<void> {
    this.#released.abort();
    this.#database.close();
    if (this.#wire?.failed) this.#session.reset();
    await this.#replication?.close();
    const { query } = this.#session;
    try {
      if (undo && this.#madeSlot && !this.#options.temporary) await dropSlot(query, this.#slotName);
      if (this.#capture?.created && (undo || this.#options.temporary)) {
        await dropPublication(query, this.#capture.publication);
      }
    } catch (error) {
      this.#context.log.warn({ err: error }, `Could not remove ${this.#slotName}. Run "tailrace teardown".`);
    }
  }

  async #start(withNewSlot: boolean): Promise<void> {
    const { query } = this.#session;
    if (withNewSlot) await this.#replication!.createSlot(this.#slotName, !!this.#options.temporary, query);
    this.#wire = await this.#replication!.start(this.#slotName, this.#capture!.publication);
    this.#slot = (await readSlot(query, this.#slotName))!;
  }

  /** The old one may stand before the publication, or on another history. */
  async #renewSlot(): Promise<void> {
    await this.#replication!.close();
    if (!this.#options.temporary) await dropSlot(this.#session.query, this.#slotName);
    this.#replication = await Replication.open(this.#options.url, this.#server);
    await this.#start(true);
  }

  #refuseGap(reason: string | undefined): void {
    if (!reason) return;
    this.#metGap = true;
    throw new TailraceError('gap', `Changes since the checkpoint are gone: ${reason}.`);
  }

  /** Its failure drops the stream, which also keeps a stalled sink from blocking the server's shutdown. */
  async #keepWatch(): Promise<void> {
    for (;;) {
      await sleep(WATCH_INTERVAL_MS, undefined, { signal: this.#released.signal });
      await this.#watch.refresh();
      await this.#visibility.forgetSeen();
      this.#slot = (await readSlot(this.#session.query, this.#slotName)) ?? this.#slot;
    }
  }
}

function nothingToTakeOver(slot: string): TailraceError {
  return new TailraceError('setup', `There is no slot ${slot} with its WAL and its publication to take over.`, {
    remedy: 'Correct source.slot and source.publication, or remove source.take_over to start with a copy.',
  });
}

function checkSlot(name: string, slot: Slot): void {
  if (!slot.inThisDatabase || slot.plugin !== 'pgoutput') {
    throw new TailraceError(
      'setup',
      `Slot ${name} is a ${slot.plugin ?? 'physical'} slot of database ${slot.database}.`,
      {
        remedy: 'Slot names are shared by the whole server. Give this config another name, or drop that slot.',
      },
    );
  }
  if (slot.activePid !== null) throw busy(name);
}
