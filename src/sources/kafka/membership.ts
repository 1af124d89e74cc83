import { TailraceError } from '../../change/error.ts';
import type { Cluster } from '../../clients/kafka/cluster.ts';
import { check, means } from '../../clients/kafka/error.ts';
import { GroupMember, type Assignment, type Plan } from '../../clients/kafka/group-member.ts';
import { describeGroupsV5 } from '../../clients/kafka/library.ts';
import type { ConnectionOptions } from '../../clients/kafka/options.ts';

/** Brokers allow no less by default. */
const SESSION_TIMEOUT_MS = 6000;
/** Longer than a flow's pause between two tries. */
const GRACE_MS = 5000;

/** A flow's place in its consumer group. It outlasts each lock, so that one rebalance does not set off the next. */
export class Membership {
  readonly group: string;
  readonly #options: ConnectionOptions;
  #member: GroupMember | undefined;
  #assignment: Assignment | undefined;
  #leaving: NodeJS.Timeout | undefined;

  constructor(options: ConnectionOptions, group: string) {
    this.#options = options;
    this.group = group;
  }

  /** Throws `busy`, and stays in the group, if the others have all the partitions. */
  async take(topics: readonly string[], plan: Plan, signal: AbortSignal): Promise<Assignment> {
    signal.throwIfAborted();
    clearTimeout(this.#leaving);
    const leave = (): void => void this.leave();
    signal.addEventListener('abort', leave);
    try {
      const isStandby = this.#assignment?.partitions.length === 0 && !this.#assignment.signal.aborted;
      this.#member ??= new GroupMember(this.#options, this.group, SESSION_TIMEOUT_MS);
      const assignment = (this.#assignment = isStandby ? this.#assignment! : await this.#member.join(topics, plan));
      if (assignment.partitions.length > 0) return assignment;
    } catch (error) {
      await this.leave();
      throw error;
    } finally {
      signal.removeEventListener('abort', leave);
    }
    this.linger();
    throw new TailraceError('busy', `The other members of group ${this.group} have all the partitions.`);
  }

  /** Stays a member for a moment, as the flow is about to ask again. */
  linger(): void {
    clearTimeout(this.#leaving);
    this.#leaving = setTimeout(() => void this.leave(), GRACE_MS).unref();
  }

  async leave(): Promise<void> {
    const member = this.#member;
    clearTimeout(this.#leaving);
    this.#member = this.#assignment = undefined;
    await member?.leave();
  }

  async hasMembers(cluster: Cluster): Promise<boolean> {
    const coordinator = cluster.broker(await cluster.coordinator('group', this.group));
    const [group] = (await coordinator.request(describeGroupsV5.api, [this.group], false)).groups;
    if (!means(group!.errorCode, 'GROUP_ID_NOT_FOUND')) check(group!.errorCode, `describe group ${this.group}`);
    return group!.members.length > 0;
  }
}
