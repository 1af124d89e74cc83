import { TailraceError } from '../../change/error.ts';
import { reshaper, type Reshape } from '../../change/reshape.ts';
import { NULL, UNSENT } from '../../change/row.ts';
import type { Selection } from '../../change/selection.ts';
import type { TableNews } from '../../change/source.ts';
import type { Table } from '../../change/table.ts';
import type { KafkaRecord } from '../../clients/kafka/record.ts';
import { spellsKeysAlike, VERSION_HEADER, type Definition } from '../../clients/kafka/schema-history.ts';
import { avroDecoder } from '../../formats/avro/decoder.ts';
import { createDecoder, type Decoder, type Envelope } from '../../formats/messages/decoder.ts';
import { HEADERS } from '../../formats/messages/message.ts';
import { TOO_NEW, type Feed } from './feed.ts';
import { narrow, reshaped } from './narrow.ts';

/** The history is written first, but a transaction's markers reach its partitions one by one. */
const HISTORY_LAG_MS = 10_000;

interface Reading {
  readonly decoder: Decoder;
  /** Absent if the records are void: the table was copied to the topic again after them. */
  readonly reshape: Reshape | undefined;
}

/** A topic that a Kafka sink wrote, whose records each name a definition in the schema history. */
export class DefinedFeed implements Feed {
  table: Table;
  readonly #definitions: () => readonly Definition[];
  readonly #selection: Selection;
  readonly #keepsUnsent: boolean;
  readonly #readings = new Map<number, Reading>();
  #current: Definition;
  #next: Definition | undefined;
  #puzzledAt: number | undefined;

  constructor(
    definitions: () => readonly Definition[],
    current: Definition,
    selection: Selection,
    keepsUnsent: boolean,
  ) {
    this.#definitions = definitions;
    this.#current = current;
    this.#selection = selection;
    this.#keepsUnsent = keepsUnsent;
    this.table = narrow(current.table, selection);
  }

  get version(): number {
    return this.#current.version;
  }

  news(): TableNews[] {
    return [{ table: this.table, memo: { version: this.version } }];
  }

  start(partition: number): number {
    return this.#definitions()[0]?.starts[partition] ?? 0;
  }

  read(record: KafkaRecord, partition: number, followsHole: boolean): Envelope | typeof TOO_NEW | undefined {
    if (this.#next && record.offset >= this.#next.starts[partition]!) return TOO_NEW;
    const { value } = record;
    const version = record.numericHeader(VERSION_HEADER);
    // A tombstone only repeats the delete before it. One with no version clears away a key that is no longer used.
    if (!value && !(version && followsHole)) return undefined;
    if (!version)
      throw new TailraceError('undecodable', `It has no ${VERSION_HEADER} header, so no Kafka sink wrote it.`);
    if (version > this.version) return this.#awaitDefinition(version);

    const { decoder, reshape } = this.#readings.get(version) ?? this.#openReading(version);
    if (!reshape) return undefined;
    if (!value) {
      const before = reshape(decoder.key(record.key ?? Buffer.alloc(0)));
      return { op: 'delete', before, after: undefined, time: record.timestamp * 1000 };
    }
    // Columns are left out only of a row that is gone, so its delete is still to come.
    const isPartial = record.header(HEADERS.unsent) !== undefined;
    if (isPartial && !this.#keepsUnsent) return undefined;
    const envelope = reshaped(decoder.value(value, isPartial ? UNSENT : NULL), reshape);
    return isPartial ? { ...envelope, op: 'update' } : envelope;
  }

  barrier(): readonly number[] | undefined {
    this.#next = this.#definitions().find(({ version }) => version > this.version);
    return this.#next?.starts;
  }

  advance(): void {
    this.#current = this.#next!;
    this.table = narrow(this.#current.table, this.#selection);
    this.#readings.clear();
    this.#puzzledAt = undefined;
    this.barrier();
  }

  #awaitDefinition(version: number): typeof TOO_NEW {
    const isKnown = this.#definitions().some((definition) => definition.version === version);
    if (isKnown || Date.now() - (this.#puzzledAt ??= Date.now()) < HISTORY_LAG_MS) return TOO_NEW;
    throw unknown(version);
  }

  /** A new sink starts with the latest layout, and a replay repeats older ones, so both meet records of past versions. */
  #openReading(version: number): Reading {
    const definitions = this.#definitions();
    const since = definitions.filter(
      (definition) => definition.version >= version && definition.version <= this.version,
    );
    const [written] = since;
    if (written?.version !== version) throw unknown(version);
    const isVoid = since.some((later) => !spellsKeysAlike(written, later) || !reshaper(later.table, this.table));
    const reading = {
      decoder: written.avro ? avroDecoder(written.table, written.avro) : createDecoder(written.table),
      reshape: isVoid ? undefined : reshaper(written.table, this.table),
    };
    this.#readings.set(version, reading);
    return reading;
  }
}

function unknown(version: number): TailraceError {
  return new TailraceError('undecodable', `It names version ${version} of its table, which the schema history lacks.`);
}
