import { TailraceError } from '../../change/error.ts';
import { BATCH_BYTES, type Batch, type Positions } from '../../change/source.ts';
import { HEADER_SIZE, messageEnd } from '../../clients/postgres-frames.ts';
import { ERROR_RESPONSE, type Wire } from '../../clients/postgres-wire.ts';
import type { CatalogWatch } from './catalog-watch.ts';
import type { Layouts } from './layouts.ts';
import type { Decoder } from './pgoutput.ts';
import { readLsn, type Lsn, type Progress } from './position.ts';
import { TupleReader, type Relation } from './relation.ts';
import type { Visibility } from './visibility.ts';

const COPY_DATA = 0x64;
const COMMAND_COMPLETE = 0x43;
const XLOG_DATA = 0x77;
/** A tag, two LSNs and a clock. */
const XLOG_HEADER_SIZE = 25;
const KEEPALIVE_WANTS_REPLY = 17;

/** An open transaction is held back up to this size, so that batches end on commits. */
const MAX_HELD_BYTES = 256 * 1024;
/** Less idle WAL than this is not worth a checkpoint, and may be no more than our last checkpoint's own. */
const IDLE_STEP_BYTES = 256n * 1024n;
/** This far behind, a few more milliseconds are well spent on larger reads. */
const BEHIND_MICROS = 200_000;

export interface StreamParts {
  readonly wire: Wire;
  readonly decoder: Decoder;
  readonly layouts: Layouts;
  readonly watch: CatalogWatch;
  readonly visibility: Visibility;
  positionsOf(progress: Progress): Positions;
  /** Called once, when the server has come as far as the checkpoint. */
  checkReplay(): void;
  answerServer(received: Lsn): void;
  /** Whether the slot keeps WAL that one more acknowledgement would free. */
  holdsOldWal(): boolean;
}

/** Cuts the walsender's messages into batches, and puts the news of DDL where it belongs among them. */
export class Stream {
  readonly #parts: StreamParts;
  #heldBytes = 0;
  #toldLsn: Lsn;
  #midTransaction = false;
  #owesMarker = false;
  #replayChecked = false;
  /** How long the server took to send the last change, by its own clock, in microseconds. */
  #delay = 0;

  constructor(parts: StreamParts) {
    this.#parts = parts;
    this.#toldLsn = parts.decoder.lsn;
  }

  async *batches(backlogBytes: number = BATCH_BYTES): AsyncGenerator<Batch> {
    const { wire, decoder } = this.#parts;
    for (;;) {
      let size = 0;
      for (const bytes of await (this.#delay > BEHIND_MICROS ? wire.gulp(backlogBytes) : wire.read())) {
        size += bytes.length;
        for (let at = this.#decode(bytes, 0); at < bytes.length; at = this.#decode(bytes, at)) {
          yield* this.#bind(decoder.unbound!);
        }
      }
      this.#heldBytes += size;
      if (!decoder.replaying) yield* this.#cut();
    }
  }

  /** Returns where it had to stop. */
  #decode(bytes: Buffer, at: number): number {
    const { wire, decoder } = this.#parts;
    let lastData = -1;
    for (; at < bytes.length; at = messageEnd(bytes, at)) {
      const body = at + HEADER_SIZE;
      if (bytes[at] !== COPY_DATA) {
        if (bytes[at] === ERROR_RESPONSE) throw wire.errorAt(bytes, at);
        if (bytes[at] === COMMAND_COMPLETE) throw new TailraceError('unavailable', 'PostgreSQL is shutting down.');
      } else if (bytes[body] === XLOG_DATA) {
        if (!decoder.decode(bytes, body + XLOG_HEADER_SIZE, readLsn(bytes, body + 1))) break;
        lastData = body;
      } else {
        const lsn = readLsn(bytes, body + 1);
        decoder.keepalive(lsn);
        if (bytes[body + KEEPALIVE_WANTS_REPLY]) this.#parts.answerServer(lsn);
      }
    }
    this.#delay = lastData < 0 ? 0 : decoder.delay(bytes, lastData + 17);
    return at;
  }

  async *#bind(relation: Relation): AsyncGenerator<Batch> {
    const { decoder, layouts, visibility } = this.#parts;
    let table = layouts.known(relation);
    if (table === undefined) {
      yield this.#take(true);
      await visibility.awaitVisible([decoder.xid]);
      table = await layouts.learn(relation);
      decoder.unbindAll();
    }
    decoder.bind(relation, table && new TupleReader(relation, table));
  }

  async *#cut(): AsyncGenerator<Batch> {
    const { decoder, layouts, watch } = this.#parts;
    const moved = decoder.lsn > this.#toldLsn;
    if (moved && (decoder.hasCommitted || decoder.marker || this.#midTransaction || this.#idledFar())) {
      this.#owesMarker ||= decoder.marker === 'mark';
      // A marker whose commit is still to come must be told then.
      if (!decoder.inTransaction) decoder.marker = undefined;
      yield this.#take(false);
    } else if (decoder.inTransaction && this.#heldBytes > MAX_HELD_BYTES) {
      yield this.#take(true);
    }

    if (layouts.isDue(decoder.lsn)) {
      yield this.#take(true);
      layouts.adoptLive();
      decoder.unbindAll();
      if (layouts.hasNews) yield this.#take(true);
    }
    const hasAllTables = (): boolean => layouts.current && !watch.live.awaitsLock;
    if (this.#owesMarker && hasAllTables() && !this.#midTransaction) {
      await watch.refresh();
      this.#owesMarker = !hasAllTables();
      if (!this.#owesMarker) yield { ...this.#take(false), marker: true };
    }
  }

  #idledFar(): boolean {
    return BigInt(this.#parts.decoder.lsn) - BigInt(this.#toldLsn) >= IDLE_STEP_BYTES || this.#parts.holdsOldWal();
  }

  #take(evenOpen: boolean): Batch {
    const { decoder, layouts } = this.#parts;
    if (!this.#replayChecked) this.#parts.checkReplay();
    this.#replayChecked = true;
    const { changes, progress } = decoder.take(evenOpen);
    this.#heldBytes = 0;
    this.#toldLsn = decoder.lsn;
    this.#midTransaction = progress.partial !== undefined;
    const positions = this.#parts.positionsOf(progress);
    return { news: layouts.takeNews(), changes, positions, midTransaction: this.#midTransaction, marker: false };
  }
}
