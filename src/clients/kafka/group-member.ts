import { setTimeout as sleep } from 'node:timers/promises';
import { TailraceError } from '../../change/error.ts';
import { partitionsOf } from './admin.ts';
import { Cluster } from './cluster.ts';
import type { Connection } from './connection.ts';
import { check, means, patiently } from './error.ts';
import type { ConnectionOptions } from './options.ts';
import { flatten, nest, partitionName, type PartitionOffset, type TopicPartition } from './partition.ts';
import * as protocol from './protocol.ts';
import { Cursor, encode } from './wire.ts';

/** A member's share of the partitions, for one generation of its group. */
export interface Assignment {
  readonly partitions: readonly TopicPartition[];
  /**
   * Aborts, with a transient error as its reason, when the group rebalances or is lost. Then finish or drop the work
   * in hand, commit, and `join` again: the others wait for that.
   */
  readonly signal: AbortSignal;
  /** The group's offsets, for those of the partitions that have one. */
  committed(): Promise<PartitionOffset[]>;
  /** Each offset is that of the next record to read. Throws `fenced` once a newer generation has begun. */
  commit(offsets: readonly PartitionOffset[]): Promise<void>;
}

/** Members, with the topics that each reads. */
type Roster = readonly { readonly memberId: string; readonly topics: readonly string[] }[];

interface Identity {
  readonly group: string;
  readonly generation: number;
  readonly memberId: string;
}

const STRATEGY = 'roundrobin';
const HEARTBEAT_MS = 500;
/** The leader looks for new topics and partitions once in so many heartbeats. */
const BEATS_PER_LOOK = 10;
const REBALANCE_TIMEOUT_MS = 60_000;
const ENVELOPE = { version: 0, userData: Buffer.alloc(0) };

/** One member of a consumer group. It only shares out partitions and keeps offsets: a `PartitionReader` reads them. */
export class GroupMember {
  readonly #cluster: Cluster;
  readonly #group: string;
  readonly #sessionTimeoutMs: number;
  #memberId = '';
  #coordinator: string | undefined;
  #generation: AbortController | undefined;
  #isJoining = false;
  #hasLeft = false;

  /** The group drops a member that has been silent for `sessionTimeoutMs`. By default brokers allow no less than 6 s. */
  constructor(options: ConnectionOptions, group: string, sessionTimeoutMs: number = 10_000) {
    this.#cluster = new Cluster(options);
    this.#group = group;
    this.#sessionTimeoutMs = sessionTimeoutMs;
  }

  /** Gives up any earlier assignment, and waits for the next. A topic that is missing is shared out once it exists. */
  async join(topics: readonly string[]): Promise<Assignment> {
    this.#generation?.abort();
    this.#isJoining = true;
    try {
      while (!this.#hasLeft) {
        const assignment = await patiently(() => this.#tryToJoin(topics));
        if (assignment && !this.#hasLeft) return assignment;
      }
      this.#generation?.abort();
      throw new TailraceError('unavailable', `We have left group ${this.#group}.`);
    } finally {
      this.#isJoining = false;
    }
  }

  /** Hands its partitions to the others at once, and closes. Never throws. */
  async leave(): Promise<void> {
    if (this.#hasLeft) return;
    this.#hasLeft = true;
    this.#generation?.abort();
    if (this.#memberId) {
      // A connection that is waiting for a rebalance would hold the request up.
      if (this.#isJoining) this.#broker().close();
      const left = this.#broker().request(protocol.leaveGroup, { group: this.#group, memberId: this.#memberId });
      await Promise.race([left.catch(() => {}), sleep(1000, undefined, { ref: false })]);
    }
    this.#cluster.close();
  }

  #broker(): Connection {
    return this.#cluster.broker(this.#coordinator!);
  }

  /** Returns nothing if the group moved on meanwhile. */
  async #tryToJoin(topics: readonly string[]): Promise<Assignment | undefined> {
    const group = this.#group;
    this.#coordinator = await this.#cluster.coordinator('group', group);
    const request = {
      group,
      sessionTimeoutMs: this.#sessionTimeoutMs,
      rebalanceTimeoutMs: REBALANCE_TIMEOUT_MS,
      memberId: this.#memberId,
      type: 'consumer',
      protocols: [{ name: STRATEGY, subscription: encode(protocol.subscription, { ...ENVELOPE, topics }) }],
    };
    const joined = await this.#broker().request(protocol.joinGroup, request, 2 * REBALANCE_TIMEOUT_MS);
    if (joined.memberId) this.#memberId = joined.memberId;
    if (this.#mustJoinAgain(joined.error)) return undefined;

    // Only the leader is told of the members.
    const roster = joined.members.map(({ memberId, subscription }) => ({
      memberId,
      topics: protocol.subscription.read(new Cursor(subscription)).topics,
    }));
    const partitions = await this.#partitionsOf(roster);
    const identity = { group, generation: joined.generation, memberId: this.#memberId };
    const synced = await this.#broker().request(protocol.syncGroup, {
      ...identity,
      assignments: shareOut(partitions, roster),
    });
    if (this.#mustJoinAgain(synced.error)) return undefined;

    const share = synced.assignment.length > 0 ? protocol.assignment.read(new Cursor(synced.assignment)).topics : [];
    const ending = new AbortController();
    const beating = (this.#generation = new AbortController()).signal;
    beating.addEventListener('abort', () => ending.abort(this.#rebalancing()));
    this.#beat(identity, beating, ending, roster, partitions.length).catch((error: unknown) => ending.abort(error));
    return {
      partitions: share.flatMap(({ topic, partitions: all }) => all.map((partition) => ({ topic, partition }))),
      signal: ending.signal,
      committed: () => patiently(() => this.#committed(share)),
      commit: (offsets) => this.#commit(identity, offsets),
    };
  }

  #mustJoinAgain(status: number): boolean {
    if (means(status, 'UNKNOWN_MEMBER_ID')) this.#memberId = '';
    if (means(status, 'UNKNOWN_MEMBER_ID', 'MEMBER_ID_REQUIRED', 'REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION'))
      return true;
    check(status, `let us join group ${this.#group}`);
    return false;
  }

  async #partitionsOf(roster: Roster): Promise<TopicPartition[]> {
    const names = [...new Set(roster.flatMap(({ topics }) => topics))].sort();
    if (names.length === 0) return [];
    const topics = await this.#cluster.topics(names);
    return names.flatMap((name) => (topics.has(name) ? partitionsOf(topics.get(name)!) : []));
  }

  /** Goes on through a rebalance, so that we stay a member while the work in hand is finished. */
  async #beat(
    identity: Identity,
    signal: AbortSignal,
    ending: AbortController,
    roster: Roster,
    count: number,
  ): Promise<void> {
    for (let beat = 1; ; beat++) {
      await sleep(HEARTBEAT_MS, undefined, { signal });
      const { error } = await this.#broker().request(protocol.heartbeat, identity, this.#sessionTimeoutMs);
      const hasGrown = beat % BEATS_PER_LOOK === 0 && (await this.#partitionsOf(roster)).length !== count;
      if (hasGrown || means(error, 'REBALANCE_IN_PROGRESS')) ending.abort(this.#rebalancing());
      else check(error, `keep us in group ${this.#group}`);
    }
  }

  #rebalancing(): TailraceError {
    return new TailraceError('fenced', `Group ${this.#group} is sharing out its partitions again.`);
  }

  async #committed(topics: protocol.ByTopic<number>): Promise<PartitionOffset[]> {
    const answer = await this.#broker().request(protocol.offsetFetch, { group: this.#group, topics });
    const offsets = flatten(answer.topics);
    for (const { error } of [answer, ...offsets]) check(error, `read the offsets of group ${this.#group}`);
    return offsets
      .filter(({ offset }) => offset >= 0)
      .map(({ topic, partition, offset }) => ({ topic, partition, offset }));
  }

  async #commit(identity: Identity, offsets: readonly PartitionOffset[]): Promise<void> {
    const topics = nest(offsets, ({ partition, offset }) => ({ partition, offset, note: '' }));
    const answer = await this.#broker().request(protocol.offsetCommit, { ...identity, topics });
    for (const result of flatten(answer.topics)) check(result.error, `keep our offset in ${partitionName(result)}`);
  }
}

/** Deals the partitions in turn to the members that read their topics. */
function shareOut(partitions: readonly TopicPartition[], roster: Roster): { memberId: string; assignment: Buffer }[] {
  const hands = roster.map((member) => ({ ...member, dealt: [] as TopicPartition[] }));
  for (const partition of partitions) {
    const turn = hands.findIndex(({ topics }) => topics.includes(partition.topic));
    hands[turn]!.dealt.push(partition);
    hands.push(...hands.splice(turn, 1));
  }
  return hands.map(({ memberId, dealt }) => ({
    memberId,
    assignment: encode(protocol.assignment, { ...ENVELOPE, topics: nest(dealt, ({ partition }) => partition) }),
  }));
}
