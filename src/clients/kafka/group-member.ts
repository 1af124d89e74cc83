import { setTimeout as sleep } from 'node:timers/promises';
import { TailraceError } from '../../change/error.ts';
import { groupOffsets, partitionsOf } from './admin.ts';
import { Cluster } from './cluster.ts';
import type { Connection } from './connection.ts';
import { check, means, patiently } from './error.ts';
import { readShare, readSubscription, shareOut, STRATEGY, writeSubscription } from './group-protocol.ts';
import type { Deal, Roster, Share } from './group-protocol.ts';
import { heartbeatV4, joinGroupV7, leaveGroupV4, offsetCommitV8, syncGroupV5 } from './library.ts';
import type { ConnectionOptions } from './options.ts';
import { nest, partitionName, type GroupOffset, type TopicPartition } from './partition.ts';

/** A member's share of the partitions, for one generation of its group. */
export interface Assignment extends Share {
  /**
   * Aborts, with a transient error as its reason, when the group rebalances or is lost. Then finish or drop the work
   * in hand, commit, and `join` again: the others wait for that.
   */
  readonly signal: AbortSignal;
  /** The group's offsets, for those of the partitions that have one. */
  committed(): Promise<GroupOffset[]>;
  /** Each offset is that of the next record to read. Throws `fenced` once a newer generation has begun. */
  commit(offsets: readonly GroupOffset[]): Promise<void>;
}

/** What the group's leader shares out, asked once every member has given up its last assignment. */
export type Plan = (roster: Roster) => Promise<Deal>;

type Identity = [group: string, generation: number, memberId: string, instanceId: null];

const TYPE = 'consumer';
const HEARTBEAT_MS = 500;
/** The leader looks for new topics and partitions once in so many heartbeats. */
const BEATS_PER_LOOK = 10;
const REBALANCE_TIMEOUT_MS = 60_000;

/** One member of a consumer group. It only shares out partitions and keeps offsets: a `PartitionReader` reads them. */
export class GroupMember {
  readonly #cluster: Cluster;
  readonly #group: string;
  readonly #sessionTimeoutMs: number;
  #memberId = '';
  #coordinator: string | undefined;
  #membership: AbortController | undefined;
  #isJoining = false;
  #hasLeft = false;

  /** The group drops a member that has been silent for `sessionTimeoutMs`. By default brokers allow no less than 6 s. */
  constructor(options: ConnectionOptions, group: string, sessionTimeoutMs: number = 10_000) {
    this.#cluster = new Cluster(options, REBALANCE_TIMEOUT_MS + 10_000);
    this.#group = group;
    this.#sessionTimeoutMs = sessionTimeoutMs;
  }

  /** Gives up any earlier assignment, and waits for the next. A topic that is missing is shared out once it exists. */
  async join(topics: readonly string[], plan?: Plan): Promise<Assignment> {
    this.#membership?.abort();
    this.#isJoining = true;
    plan ??= async (roster) => ({ partitions: await this.#partitionsOf(roster), note: '' });
    try {
      while (!this.#hasLeft) {
        const assignment = await patiently(() => this.#tryToJoin(topics, plan));
        if (assignment && !this.#hasLeft) return assignment;
      }
      this.#membership?.abort();
      throw new TailraceError('unavailable', `We have left group ${this.#group}.`);
    } finally {
      this.#isJoining = false;
    }
  }

  /** Hands its partitions to the others at once, and closes. Never throws. */
  async leave(): Promise<void> {
    if (this.#hasLeft) return;
    this.#hasLeft = true;
    this.#membership?.abort();
    if (this.#memberId) {
      // A connection that is waiting for a rebalance would hold the request up.
      if (this.#isJoining) this.#broker().close();
      const left = this.#broker().request(leaveGroupV4.api, this.#group, [{ memberId: this.#memberId }]);
      await Promise.race([left.catch(() => {}), sleep(1000, undefined, { ref: false })]);
    }
    this.#cluster.close();
  }

  #broker(): Connection {
    return this.#cluster.broker(this.#coordinator!);
  }

  /** Returns nothing if the group moved on meanwhile. */
  async #tryToJoin(topics: readonly string[], plan: Plan): Promise<Assignment | undefined> {
    const group = this.#group;
    this.#coordinator = await this.#cluster.coordinator('group', group);
    const timeouts = [this.#sessionTimeoutMs, REBALANCE_TIMEOUT_MS] as const;
    const protocols = [{ name: STRATEGY, metadata: writeSubscription(topics) }];
    const joined = await this.#broker().request(
      joinGroupV7.api,
      group,
      ...timeouts,
      this.#memberId,
      null,
      TYPE,
      protocols,
    );
    if (joined.memberId) this.#memberId = joined.memberId;
    if (this.#mustJoinAgain(joined.errorCode)) return undefined;

    // Only the leader is told of the members.
    const roster = joined.members.map(({ memberId, metadata }) => ({ memberId, topics: readSubscription(metadata!) }));
    const count = (await this.#partitionsOf(roster)).length;
    const shares = roster.length > 0 ? shareOut(await plan(roster), roster) : [];
    const identity: Identity = [group, joined.generationId, this.#memberId, null];
    const synced = await this.#broker().request(syncGroupV5.api, ...identity, TYPE, STRATEGY, shares);
    if (this.#mustJoinAgain(synced.errorCode)) return undefined;

    const share = readShare(synced.assignment);
    const ending = new AbortController();
    const { signal } = (this.#membership = new AbortController());
    const end = (): void =>
      ending.abort(new TailraceError('fenced', `Group ${group} is sharing out its partitions again.`));
    signal.addEventListener('abort', end);
    const hasChanged = async (): Promise<boolean> => (await this.#partitionsOf(roster)).length !== count;
    this.#beat(identity, signal, hasChanged, end).catch((error: unknown) => ending.abort(error));
    return {
      ...share,
      signal: ending.signal,
      committed: () => groupOffsets(this.#cluster, group, share.partitions),
      commit: (offsets) => this.#commit(identity, offsets),
    };
  }

  #mustJoinAgain(status: number): boolean {
    if (means(status, 'UNKNOWN_MEMBER_ID')) this.#memberId = '';
    else if (!means(status, 'MEMBER_ID_REQUIRED', 'REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION')) {
      check(status, `let us join group ${this.#group}`);
    }
    return status !== 0;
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
    hasChanged: () => Promise<boolean>,
    end: () => void,
  ): Promise<void> {
    for (let beat = 1; ; beat++) {
      await sleep(HEARTBEAT_MS, undefined, { signal });
      const broker = this.#broker();
      const overdue = setTimeout(() => broker.close(), this.#sessionTimeoutMs);
      const { errorCode } = await broker.request(heartbeatV4.api, ...identity).finally(() => clearTimeout(overdue));
      if (means(errorCode, 'REBALANCE_IN_PROGRESS')) end();
      else check(errorCode, `keep us in group ${this.#group}`);
      if (beat % BEATS_PER_LOOK === 0 && (await hasChanged())) end();
    }
  }

  async #commit(identity: Identity, offsets: readonly GroupOffset[]): Promise<void> {
    const topics = nest(offsets, ({ partition, offset, note }) => ({
      committedMetadata: note ?? '',
      partitionIndex: partition,
      committedOffset: BigInt(offset),
      committedLeaderEpoch: -1,
    }));
    for (const { name, partitions } of (await this.#broker().request(offsetCommitV8.api, ...identity, topics)).topics) {
      for (const { partitionIndex: partition, errorCode } of partitions) {
        check(errorCode, `keep our offset in ${partitionName({ topic: name, partition })}`);
      }
    }
  }
}
