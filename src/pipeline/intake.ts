import { hasCode, TailraceError } from '../change/error.ts';
import type { Batch, Positions } from '../change/source.ts';
import { qualifiedName } from '../change/table.ts';
import { admit } from './admit.ts';
import {
  LANES,
  LAST_ERROR,
  positionsOf,
  readRecord,
  readRecords,
  TABLES,
  type ErrorRecord,
  type LaneRecord,
  type TableRecord,
} from './checkpoint.ts';
import { applyNews, type Start } from './news.ts';
import { backfillIsAskedFor } from './requests.ts';
import { incomplete, reread } from './reread.ts';
import type { Session } from './session.ts';
import type { Age } from './tracked-table.ts';

const MAX_MARKERS = 1000;

/** Moves the stream from the checkpoint on into the sink. */
export class Intake {
  /** The first batch has been taken in, so every table is known. */
  started: boolean = false;
  readonly #session: Session;
  readonly #markers: { positions: Positions; age: Age }[] = [];

  constructor(session: Session) {
    this.#session = session;
  }

  /** Returns only when `stopping` aborts. */
  async run(stopping: AbortSignal): Promise<void> {
    const { reader, options } = this.#session;
    const lanes = await readRecords<LaneRecord>(options.sink.store, LANES);
    for (const lane of lanes.keys()) if (!reader.lanes.includes(lane)) lanes.delete(lane);
    const tables = [...(await readRecords<TableRecord>(options.sink.store, TABLES)).values()];
    try {
      // A log that cannot be read on is a gap too, once a person accepts it as one.
      const last = await readRecord<ErrorRecord>(options.sink.store, LAST_ERROR);
      if (last?.code === 'undecodable' && reader.database && (await backfillIsAskedFor(options.sink.store))) {
        throw new TailraceError('gap', `Going on from the tables as they are now. ${last.message}`);
      }
      await this.#stream(positionsOf(lanes, 'position'), tables, lanes.size > 0 ? 'resume' : 'first', stopping);
    } catch (error) {
      if (!hasCode(error, 'gap') || this.started) throw error;
      await this.#acceptGap(error);
      await this.#stream({}, tables, 'gap', stopping);
    }
  }

  /** Records each marker in the checkpoint, once all that came before it has arrived. */
  async settleMarkers(): Promise<never> {
    const session = this.#session;
    for (;;) {
      const { positions, age } = await session.pulse.until(() => {
        let due;
        while (this.#markers[0] && !session.owes(this.#markers[0].age)) due = this.#markers.shift();
        return due;
      });
      await session.settle(age);
      session.settled = positions;
      await session.save();
    }
  }

  async #stream(positions: Positions, tables: TableRecord[], start: Start, stopping: AbortSignal): Promise<void> {
    const session = this.#session;
    const saved = new Map(tables.map((record) => [qualifiedName(record.table), record]));
    const { batchBytes } = session.options.sink;
    session.positions = positions;
    for await (const batch of session.reader.stream({ positions, tables, batchBytes })) {
      if (stopping.aborted) return;
      if (batch.news.length > 0) await applyNews(session, batch.news, saved, this.started ? 'resume' : start);
      await this.#take(batch);
      if (!this.started) {
        this.started = true;
        session.send([], undefined, { [LAST_ERROR]: null });
      }
      await session.pulse.until(() => session.delivery.hasRoom && !session.findBusy((tracked) => tracked.copy?.full));
    }
    if (!stopping.aborted) throw new TailraceError('unavailable', 'The source ended its stream.');
  }

  async #take(batch: Batch): Promise<void> {
    const session = this.#session;
    let { changes } = batch;
    if (session.options.sink.needsVisible && changes.length > 0) await session.reader.database?.awaitVisible(changes);
    const wanting = incomplete(session, changes);
    if (wanting) {
      for await (const slice of reread(session, changes, wanting)) {
        await session.room();
        session.send(admit(session, slice), { positions: {}, midTransaction: true });
      }
      changes = [];
    }
    session.send(admit(session, changes), batch);
    if (!batch.marker) return;
    // During a long copy, the newest marker may as well stand for those before it.
    if (this.#markers.length === MAX_MARKERS) this.#markers.pop();
    this.#markers.push({ positions: session.positions, age: session.age++ });
  }

  /** A sink that must carry every event cannot make up for a gap, so it takes a person to accept one. */
  async #acceptGap(gap: TailraceError): Promise<void> {
    const { name, sink, copy, log } = this.#session.options;
    const canMend = sink.holds === 'nothing' || (sink.holds === 'rows' && this.#session.reader.database !== undefined);
    const mendsItself = copy === 'when_needed' || (copy === 'auto' && canMend);
    if (mendsItself || (await backfillIsAskedFor(sink.store))) return log.warn({}, gap.message);
    throw new TailraceError('gap', gap.message, {
      remedy: gap.remedy ?? `To go on without them, from the tables as they are now, run "tailrace backfill ${name}".`,
    });
  }
}
