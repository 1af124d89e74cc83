import { setImmediate as turnOfLoop } from 'node:timers/promises';
import type { Change } from '../../change/change.ts';
import { explain } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import type { Batch, TableNews } from '../../change/source.ts';
import type { PartitionReader } from '../../clients/kafka/partition-reader.ts';
import { groupBy, type PartitionOffset } from '../../clients/kafka/partition.ts';
import type { Lane } from './lane.ts';
import { laneFault, writePosition } from './position.ts';

/** A marker has the sink flush, refresh and save, so they are spaced: this far when caught up, and this far otherwise. */
const MARKER_GAP_MS = { caughtUp: 500, behind: 5000 };
const LOOK_EVERY_MS = 1000;
const REFRESH_EVERY_MS = 600_000;
/** A stretch is a megabyte of messages, whose rows take far less. */
const STRETCHES_PER_BATCH = 4;

export interface StreamParts {
  readonly reader: PartitionReader;
  readonly lanes: readonly Lane[];
  readonly log: Logger;
  /** Catches up with the schema history. Throws if the topics must be shared out again. */
  look(): Promise<void>;
  /** Whether the other processes have delivered all that their lanes of this topic hold before these offsets. */
  othersHaveReached(lane: Lane, barrier: readonly number[]): Promise<boolean>;
}

/** Reads some lanes. A table's next layout takes effect only once every lane, here or elsewhere, has passed the last. */
export class LaneStream {
  readonly #parts: StreamParts;
  readonly #byTopic: Map<string, Lane[]>;
  readonly #moved: Set<Lane>;
  #owesMarker = true;
  /** Catching up is marked at once, however recent a marker from behind is. */
  readonly #markedAt = { caughtUp: -Infinity, behind: performance.now() };
  #lookedAt = performance.now();

  constructor(parts: StreamParts) {
    this.#parts = parts;
    this.#byTopic = groupBy(parts.lanes, ({ topic }) => topic);
    this.#moved = new Set(parts.lanes);
  }

  async *batches(): AsyncGenerator<Batch, never> {
    const { reader, lanes } = this.#parts;
    await reader.seek(lanes.map(startOf));
    yield this.#batch(
      [...this.#byTopic.values()].flatMap(([lane]) => lane!.feed.news()),
      [],
    );
    for (;;) {
      const isDue = performance.now() - this.#lookedAt > LOOK_EVERY_MS || this.#awaitsLayout();
      const news = isDue ? await this.#look() : [];
      const changes = news.length > 0 ? [] : await this.#read();
      if (this.#moved.size > 0 || this.#isMarkerDue()) yield this.#batch(news, changes);
    }
  }

  async #read(): Promise<Change[]> {
    const { reader, log } = this.#parts;
    const changes: Change[] = [];
    for (let count = 0; count < STRETCHES_PER_BATCH; count++) {
      // Sockets move only between turns, so without these the sink's server would idle while a backlog is decoded.
      if (count > 0) await turnOfLoop();
      const fetched = count === 0 ? await reader.poll() : reader.take();
      if (!fetched) break;
      const lane = this.#byTopic.get(fetched.topic)!.find(({ partition }) => partition === fetched.partition)!;
      this.#moved.add(lane);
      if (lane.take(fetched, changes)) continue;
      reader.drop(lane);
      if (lane.fault) log.error({}, explain(laneFault(lane.name, lane)));
    }
    return changes;
  }

  /** Moves tables on to their next layouts where it can, and lets the lanes that were held try again. */
  async #look(): Promise<TableNews[]> {
    const parts = this.#parts;
    await parts.look();
    this.#lookedAt = performance.now();
    const news: TableNews[] = [];
    for (const lanes of this.#byTopic.values()) {
      const { feed } = lanes[0]!;
      const barrier = feed.barrier();
      if (barrier) {
        if (lanes.some(({ offset, partition }) => offset < (barrier[partition] ?? 0))) continue;
        if (!(await parts.othersHaveReached(lanes[0]!, barrier))) continue;
        feed.advance();
        news.push(...feed.news());
        for (const lane of lanes) this.#moved.add(lane);
      }
      const held = lanes.filter(({ isHeld }) => isHeld);
      for (const lane of held) lane.isHeld = false;
      if (held.length > 0) await parts.reader.seek(held.map(startOf));
    }
    for (const lane of parts.lanes) {
      if (!lane.isCaughtUp || Date.now() - lane.freshAt < REFRESH_EVERY_MS) continue;
      lane.freshAt = Date.now();
      this.#moved.add(lane);
    }
    return news;
  }

  #awaitsLayout(): boolean {
    return [...this.#byTopic.values()].some(
      (lanes) =>
        lanes.some(({ isHeld }) => isHeld) || (lanes.every(({ isCaughtUp }) => isCaughtUp) && lanes[0]!.feed.barrier()),
    );
  }

  get #pace(): keyof typeof MARKER_GAP_MS {
    return this.#parts.lanes.every((lane) => lane.isCaughtUp || lane.isHeld || lane.fault) ? 'caughtUp' : 'behind';
  }

  #isMarkerDue(): boolean {
    const pace = this.#pace;
    return this.#owesMarker && performance.now() - this.#markedAt[pace] > MARKER_GAP_MS[pace];
  }

  #batch(news: TableNews[], changes: Change[]): Batch {
    for (const lane of this.#moved) if (lane.isCaughtUp) lane.freshAt = Date.now();
    const positions = Object.fromEntries(Array.from(this.#moved, (lane) => [lane.name, writePosition(lane)]));
    this.#moved.clear();
    this.#owesMarker = true;
    const marker = this.#isMarkerDue();
    if (marker) {
      this.#owesMarker = false;
      this.#markedAt[this.#pace] = this.#markedAt.behind = performance.now();
    }
    return { news, changes, positions, midTransaction: false, marker };
  }
}

function startOf({ topic, partition, offset }: Lane): PartitionOffset {
  return { topic, partition, offset };
}
