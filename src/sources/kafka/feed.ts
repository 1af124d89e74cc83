import { TailraceError } from '../../change/error.ts';
import type { TableNews } from '../../change/source.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import type { KafkaRecord } from '../../clients/kafka/record.ts';
import type { Envelope } from '../../formats/messages/decoder.ts';

/** The record must wait until the sink has been told of a newer layout. */
export const TOO_NEW: unique symbol = Symbol('too new');

/** Turns one topic's records into rows, all in the one layout that the sink has been told of. */
export interface Feed {
  /** Absent while no record has shown it. */
  readonly table: Table | undefined;
  readonly version: number;
  news(): TableNews[];
  /** Where a partition's records that can be read begin. */
  start(partition: number): number;
  /**
   * Returns nothing for a record that tells the sink nothing, and throws `undecodable`. `followsHole`: compaction may
   * have removed the record just before it.
   */
  read(record: KafkaRecord, partition: number, followsHole: boolean): Envelope | typeof TOO_NEW | undefined;
  /** By partition, the offsets that every lane must reach before the next layout takes effect. Absent if there is none. */
  barrier(): readonly number[] | undefined;
  advance(): void;
}

export function keyless(table: Table, remedy: string): TailraceError {
  const message = `Table ${qualifiedName(table)} has no key, so a repeat on its topic would become a second row.`;
  return new TailraceError('config', message, { remedy });
}
