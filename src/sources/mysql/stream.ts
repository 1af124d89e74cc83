import { setImmediate } from 'node:timers/promises';
import type { FlowContext } from '../../change/context.ts';
import { BATCH_BYTES, type Batch } from '../../change/source.ts';
import { EventType, type Event } from './binlog/event.ts';
import type { Group } from './binlog/group.ts';
import type { Log } from './binlog/log.ts';
import { isRowsEvent } from './binlog/rows.ts';
import { Changes } from './changes.ts';
import type { GtidSet } from './gtids.ts';
import { Mappings } from './mappings.ts';
import type { Options } from './options.ts';
import { completed, positionsOf, type Position } from './position.ts';
import type { Layouts } from './schema/layouts.ts';
import { survey, type Survey } from './schema/survey.ts';
import type { Server } from './server.ts';
import { Charsets } from './values/charsets.ts';

/** Timers must get their turn while a large transaction of no interest is counted. */
const EVENTS_PER_TURN = 2048;
const MARKER_MILLISECONDS = 100;
/** A stream that never catches up still owes a marker to those who wait for a position behind it. */
const LAGGING_MARKER_MILLISECONDS = 1000;

/** Turns the binlog into batches. */
export class Stream {
  /** Where the last batch ended. */
  position: Position;
  readonly #server: Server;
  readonly #log: Log;
  readonly #layouts: Layouts;
  readonly #mappings: Mappings;
  readonly #changes: Changes;
  readonly #options: Options;
  readonly #context: FlowContext;
  /** The catalog as it was at `head` or a little before, for the tables that were unsettled at `revision`. */
  #probe: { survey: Survey; revision: number; head: GtidSet } | undefined;
  #maxBytes: number = 0;
  #hasMoved: boolean = true;
  #owesMarker: boolean = true;
  #markedAt: number = -Infinity;

  constructor(server: Server, log: Log, layouts: Layouts, options: Options, context: FlowContext) {
    const charsets = new Charsets(server);
    this.#server = server;
    this.#log = log;
    this.#layouts = layouts;
    this.#mappings = new Mappings(server, layouts, charsets, options.lenient);
    this.#changes = new Changes(layouts, this.#mappings, charsets, options.insertsOnly ?? false);
    this.#options = options;
    this.#context = context;
    this.position = log.position();
  }

  /** A batch ends at the first commit past `bytes`, or wherever it is past twice that. */
  async *batches(bytes: number = BATCH_BYTES): AsyncGenerator<Batch> {
    this.#maxBytes = 2 * bytes;
    const log = this.#log;
    const changes = this.#changes;
    yield this.#cut();
    for (;;) {
      const group = log.next();
      if (group) {
        this.#hasMoved = this.#owesMarker = true;
        changes.begin(group.transaction(), log.sentRows(group));
        const source =
          group.outcome === 'commit prepared' ? await this.#preparation(group) : group.outcome === 'commit' && group;
        if (source) {
          // The common case makes no promise and no generator.
          const events = source.events()[Symbol.iterator]();
          const pending = this.#advance(events);
          if (pending) yield* this.#finish(group, pending, events);
        }
        if (changes.size < bytes) continue;
      }

      const pause =
        this.#markedAt +
        (group || log.isBehind ? LAGGING_MARKER_MILLISECONDS : MARKER_MILLISECONDS) -
        performance.now();
      if (pause <= 0 && this.#layouts.unsettled.size > 0 && (await this.#mayBeSettled())) {
        if (changes.count > 0) yield this.#cut();
        this.#layouts.settle(this.#probe!.survey, this.#probe!.revision);
        this.#probe = undefined;
        continue;
      }
      const isMarkable = this.#owesMarker && this.#layouts.unsettled.size === 0;
      if (this.#hasMoved || this.#layouts.hasNews || (isMarkable && pause <= 0))
        yield this.#cut(isMarkable && pause <= 0);
      else await log.wait(this.#owesMarker && pause > 0 ? pause : undefined);
    }
  }

  /** Takes in events up to one that cannot be dealt with at once, and returns that. */
  #advance(events: Iterator<Event, undefined>): Event | undefined {
    for (let count = 0, event; (event = events.next().value); count++) {
      if (count === EVENTS_PER_TURN || this.#changes.size >= this.#maxBytes) return event;
      if (isRowsEvent(event.type)) this.#changes.addRows(event);
      else if (event.type !== EventType.tableMap || !this.#mappings.knows(event)) return event;
    }
    return undefined;
  }

  async *#finish(group: Group, first: Event, events: Iterator<Event, undefined>): AsyncGenerator<Batch> {
    const changes = this.#changes;
    if (changes.ordinal === 0) this.#mappings.trim();
    for (let event: Event | undefined = first; event; event = this.#advance(events)) {
      if (changes.size >= this.#maxBytes) yield this.#cut(false, changes.rowsDone);
      if (isRowsEvent(event.type)) {
        await setImmediate();
        this.#changes.addRows(event);
      } else if (event.type === EventType.tableMap) {
        const relay = await this.#mappings.read(event, group.gtid.text);
        // News comes before a batch's changes, so those of the old layout go first.
        if (relay && changes.count > 0) yield this.#cut(false, changes.rowsDone);
        relay?.();
      } else await changes.addStatement(event);
    }
  }

  async #preparation({ xid }: Group): Promise<Group | undefined> {
    const group = await this.#log.preparation(xid);
    for (const { table } of group ? [] : this.#layouts.all()) {
      this.#layouts.doubt(table, 'an XA transaction committed whose rows were logged before the stream began');
    }
    return group;
  }

  /** The catalog can be trusted once the stream has passed all that it showed, for a table with no DDL in between. */
  async #mayBeSettled(): Promise<boolean> {
    const here = completed(this.#log.position());
    if (!this.#probe) {
      const { scope, unsettled, revision } = this.#layouts;
      await this.#server.awaitVisible(here);
      const found = await survey(
        this.#server,
        (table) => unsettled.has(scope.keyOf(table)),
        !this.#options.insertsOnly,
      );
      this.#probe = { survey: found, revision, head: await this.#server.head() };
    }
    if (!here.contains(this.#probe.head)) return false;
    for (const fault of this.#probe.survey.faults) {
      if (!this.#options.lenient) throw fault;
      this.#context.log.warn({}, fault.message);
    }
    return true;
  }

  /** Ends a batch: after the last group, or after that many of its rows. */
  #cut(marker: boolean = false, rows?: number): Batch {
    this.position = { ...this.#log.position(rows), moved: this.#layouts.moved };
    this.#hasMoved = rows !== undefined;
    if (marker) {
      this.#owesMarker = false;
      this.#markedAt = performance.now();
    }
    return {
      news: this.#layouts.takeNews(),
      changes: this.#changes.take(),
      positions: positionsOf(this.position),
      midTransaction: (this.position.last?.rows ?? 0) > 0,
      marker,
    };
  }
}
