import type { FlowContext } from '../../change/context.ts';
import { hasCode, TailraceError } from '../../change/error.ts';
import type { Batch, Positions, Reader, Resume } from '../../change/source.ts';
import { qualifiedName } from '../../change/table.ts';
import { forgets, groupOffsets, offsetsAt, partitionsOf, topicConfig } from '../../clients/kafka/admin.ts';
import type { Cluster, Topic } from '../../clients/kafka/cluster.ts';
import type { Assignment } from '../../clients/kafka/group-member.ts';
import type { ConnectionOptions } from '../../clients/kafka/options.ts';
import { PartitionReader } from '../../clients/kafka/partition-reader.ts';
import { groupBy } from '../../clients/kafka/partition.ts';
import type { Catalog } from './catalog.ts';
import { DebeziumFeed } from './debezium-feed.ts';
import { DefinedFeed } from './defined-feed.ts';
import type { Feed } from './feed.ts';
import { Lane } from './lane.ts';
import type { Membership } from './membership.ts';
import type { Options } from './options.ts';
import { laneName, readPosition } from './position.ts';
import { LaneStream } from './stream.ts';

/** What the group's leader tells every member. */
export interface Generation {
  readonly id: string;
  /** The topics that were shared out, each with the version in which a sink that lacks its table starts. */
  readonly topics: Readonly<Record<string, { readonly id: string; readonly version: number }>>;
}

export interface ReaderParts {
  readonly options: Options & ConnectionOptions;
  readonly context: FlowContext;
  readonly cluster: Cluster;
  readonly catalog: Catalog;
  readonly membership: Membership;
}

const FETCH_WAIT_MS = 250;

/** One generation's share of the partitions. */
export class KafkaReader implements Reader {
  readonly lanes: readonly string[];
  readonly #parts: ReaderParts;
  readonly #assignment: Assignment;
  readonly #generation: Generation;
  readonly #signal: AbortSignal;
  readonly #records: PartitionReader;
  #topics = new Map<string, Topic>();
  #acknowledged: Positions | undefined;
  #committing = false;
  #isOutdated = false;

  constructor(parts: ReaderParts, assignment: Assignment, signal: AbortSignal) {
    this.lanes = assignment.partitions.map(laneName);
    this.#parts = parts;
    this.#assignment = assignment;
    this.#generation = JSON.parse(assignment.note) as Generation;
    this.#signal = AbortSignal.any([signal, assignment.signal]);
    this.#records = new PartitionReader(parts.options, FETCH_WAIT_MS);
    this.#signal.addEventListener('abort', () => this.#records.close());
  }

  async *stream(from: Resume): AsyncGenerator<Batch> {
    let hasBegun = false;
    try {
      await this.#look();
      const stream = new LaneStream({
        reader: this.#records,
        lanes: await this.#openLanes(from),
        log: this.#parts.context.log,
        look: () => this.#look(),
        othersHaveReached: (lane, barrier) => this.#othersHaveReached(lane, barrier),
      });
      hasBegun = true;
      yield* stream.batches();
    } catch (error) {
      this.#signal.throwIfAborted();
      // Starting afresh finds it again, where the pipeline can deal with it.
      throw hasBegun && hasCode(error, 'gap') ? new TailraceError('unavailable', error.message) : error;
    }
  }

  /** The checkpoint is in the sink. The group's offsets only mirror it, for the other members and for Kafka's tools. */
  acknowledge(positions: Positions): void {
    this.#acknowledged = positions;
    if (!this.#committing) void this.#commit();
  }

  async release(): Promise<void> {
    const { membership } = this.#parts;
    this.#records.close();
    if (this.#isOutdated || this.#assignment.signal.aborted) membership.linger();
    else await membership.leave();
  }

  async #commit(): Promise<void> {
    this.#committing = true;
    for (let positions; (positions = this.#acknowledged);) {
      this.#acknowledged = undefined;
      const offsets = this.#assignment.partitions.flatMap((partition) => {
        const text = positions[laneName(partition)];
        const at = text === undefined ? undefined : readPosition(text);
        return at ? [{ ...partition, offset: at.offset, note: `${this.#generation.id} ${at.version}` }] : [];
      });
      // The others may be waiting for it, so a commit that is lost must end this generation.
      await this.#assignment.commit(offsets).catch((error: unknown) => this.#records.close(error));
    }
    this.#committing = false;
  }

  async #look(): Promise<void> {
    const { catalog } = this.#parts;
    const topics = await catalog.topics();
    const shared = this.#generation.topics;
    this.#isOutdated =
      topics.length !== Object.keys(shared).length ||
      topics.some((topic) => shared[topic.name]?.id !== catalog.identityOf(topic));
    if (this.#isOutdated)
      throw new TailraceError('fenced', 'The change topics are no longer those that were shared out.');
    catalog.check(topics);
    this.#topics = new Map(topics.map((topic) => [topic.name, topic]));
  }

  async #openLanes(from: Resume): Promise<Lane[]> {
    const { cluster, options, context } = this.#parts;
    const { partitions } = this.#assignment;
    const [starts, ends] = [await offsetsAt(cluster, partitions, 'start'), await offsetsAt(cluster, partitions, 'end')];
    const extents = starts.map((start, at) => ({ ...start, start: start.offset, end: ends[at]!.offset }));
    const lanes: Lane[] = [];
    for (const [name, ofTopic] of groupBy(extents, ({ topic }) => topic)) {
      const [feed, config] = [this.#openFeed(name, from), await topicConfig(cluster, name)];
      for (const extent of ofTopic) {
        const lane = new Lane(this.#topics.get(name)!, extent.partition, feed, options.skip_records ?? []);
        const saved = from.positions[lane.name];
        lane.resume(saved === undefined ? undefined : readPosition(saved), { ...extent, config });
        if (!saved && forgets(config) && extent.start > feed.start(extent.partition)) {
          context.log.warn(
            {},
            `${lane.name} has dropped its first ${extent.start} records, so the sink may lack rows.`,
          );
        }
        lanes.push(lane);
      }
    }
    return lanes;
  }

  #openFeed(topic: string, { tables }: Resume): Feed {
    const { catalog, options, context } = this.#parts;
    const keepsUnsent = options.sink?.unsent === 'keep';
    const definitions = catalog.definitionsOf(topic);
    if (definitions.length === 0) return new DebeziumFeed(topic, tables, context.selection, keepsUnsent);
    const saved = tables.find(({ table }) => qualifiedName(table) === qualifiedName(definitions[0]!.table));
    const { version } = (saved?.memo as { version: number } | undefined) ?? this.#generation.topics[topic]!;
    const current = definitions.find((definition) => definition.version >= version) ?? definitions.at(-1)!;
    const feed = new DefinedFeed(() => catalog.definitionsOf(topic), current, context.selection, keepsUnsent);
    feed.barrier();
    return feed;
  }

  async #othersHaveReached({ topic, version }: Lane, barrier: readonly number[]): Promise<boolean> {
    const { cluster, membership } = this.#parts;
    const theirs = partitionsOf(this.#topics.get(topic)!).filter(
      (partition) => !this.lanes.includes(laneName(partition)),
    );
    if (theirs.length === 0) return true;
    const arrived = (await groupOffsets(cluster, membership.group, theirs)).filter(({ partition, offset, note }) => {
      const [generation, theirVersion] = note?.split(' ') ?? [];
      return (
        generation === this.#generation.id && Number(theirVersion) >= version && offset >= (barrier[partition] ?? 0)
      );
    });
    return arrived.length === theirs.length;
  }
}
