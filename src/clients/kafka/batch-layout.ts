/** Where a record batch's header keeps its fields (kafka.apache.org/documentation/#recordbatch). */
export const BATCH = {
  baseOffset: 0,
  /** Of all that follows it. */
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  /** Of all that follows it. */
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  firstTime: 27,
  maxTime: 35,
  producerId: 43,
  producerEpoch: 51,
  firstSequence: 53,
  count: 57,
  records: 61,
} as const;

export const MAGIC = 2;
export const ATTRIBUTES = { codec: 0b111, appendTime: 1 << 3, transactional: 1 << 4, control: 1 << 5 } as const;
