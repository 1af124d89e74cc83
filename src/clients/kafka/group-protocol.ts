import { Reader, Writer } from './library.ts';
import { groupBy, type TopicPartition } from './partition.ts';

// What the members of a group tell each other, in version 0 of the form that Kafka's own consumers and tools use.

/** Members, with the topics that each reads. */
export type Roster = readonly { readonly memberId: string; readonly topics: readonly string[] }[];

export interface Share {
  readonly partitions: readonly TopicPartition[];
  /** The same for every member of one generation. */
  readonly note: string;
}

export interface Deal extends Share {
  /** All of a topic's partitions go to one member. */
  readonly wholeTopics?: boolean;
}

export const STRATEGY = 'roundrobin';

/** Lengths are plain integers here, and structures have no tagged fields. */
const CLASSIC = [false, false] as const;

export function writeSubscription(topics: readonly string[]): Buffer {
  const out = Writer.create().appendInt16(0);
  return out.appendArray([...topics], (_, topic) => out.appendString(topic, false), ...CLASSIC).appendBytes(null, false)
    .buffer;
}

export function readSubscription(bytes: Buffer): string[] {
  return Reader.from(bytes)
    .skip(2)
    .readArray((input) => input.readString(false), ...CLASSIC);
}

export function readShare(bytes: Buffer): Share {
  if (bytes.length === 0) return { partitions: [], note: '' };
  const input = Reader.from(bytes).skip(2);
  const readTopic = (): TopicPartition[] => {
    const topic = input.readString(false);
    return input.readArray(() => ({ topic, partition: input.readInt32() }), ...CLASSIC);
  };
  return { partitions: input.readArray(readTopic, ...CLASSIC).flat(), note: input.readBytes(false).toString() };
}

function writeShare({ partitions, note }: Share): Buffer {
  const out = Writer.create().appendInt16(0);
  const writeTopic = (_: Writer, [topic, all]: [string, TopicPartition[]]): void => {
    out.appendString(topic, false).appendArray(all, (__, { partition }) => out.appendInt32(partition), ...CLASSIC);
  };
  out.appendArray([...groupBy(partitions, ({ topic }) => topic)], writeTopic, ...CLASSIC);
  return out.appendBytes(Buffer.from(note), false).buffer;
}

/** Deals the partitions in turn to the members that read their topics. */
export function shareOut(
  { partitions, note, wholeTopics }: Deal,
  roster: Roster,
): { memberId: string; assignment: Buffer }[] {
  const hands = roster.map((member) => ({ ...member, dealt: [] as TopicPartition[] }));
  for (const lot of groupBy(partitions, (partition) => (wholeTopics ? partition.topic : partition)).values()) {
    const turn = hands.findIndex(({ topics }) => topics.includes(lot[0]!.topic));
    // A topic that nobody has heard of yet goes to whoever is next.
    hands[Math.max(turn, 0)]!.dealt.push(...lot);
    hands.push(...hands.splice(Math.max(turn, 0), 1));
  }
  return hands.map(({ memberId, dealt }) => ({ memberId, assignment: writeShare({ partitions: dealt, note }) }));
}
