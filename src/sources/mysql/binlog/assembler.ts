import { TailraceError } from '../../../change/error.ts';
import { uint32LE } from '../../../formats/fixed-width.ts';
import type { Packets } from '../packets.ts';
import { Checksums } from './checksums.ts';
import { bodyOf, EventType, Header, isBegin, readOpening, readQuery, readXaPrepare, type Event } from './event.ts';
import { Group } from './group.ts';
import { impassable, malformed } from './input.ts';
import { unpack } from './payload.ts';
import type { Place } from './place.ts';
import { isRowsEvent } from './rows.ts';

const CHECKSUM = 4;
const IGNORABLE_FLAG = 0x80;
const HARMLESS = new Set([
  ...[3, 28, 35, 161, 163, 164], // Stops, and notes on the file.
  ...[5, 9, 11, 13, 14, 17], // The context of a statement that follows.
  ...[29, 160], // The text of a statement whose rows follow.
  ...[36, 37], // Group Replication's bookkeeping.
]);
const EVENTS_PER_CHECK = 256;
/** Timers must get their turn, or the lock would lapse. */
const UNPACKED_BYTES_PER_TURN = 4 << 20;

/** Whether a dump starts after this place. MariaDB's incidents have no GTID, so it sends those before the start too. */
export type IsPast = (place: Place) => boolean;

/** Checks the events of a binlog dump, and gathers them by GTID. */
export class Assembler {
  readonly #packets: Packets;
  readonly #checksums: Checksums = new Checksums();
  /** The next is last. */
  readonly #verified: Event[] = [];
  #file: string = '';
  /** At most where the next group starts. Unlike the offsets in events, it does not wrap at 4 GiB. */
  #offset: number = 0;
  #hasChecksums: boolean = false;
  #group: Group | undefined;
  #unpacking: Iterator<Event, undefined> | undefined;
  #isPast: IsPast | undefined;
  hasFile: boolean = false;
  hasHeartbeat: boolean = false;

  constructor(packets: Packets, isPast?: IsPast) {
    this.#packets = packets;
    this.#isPast = isPast;
  }

  /** Whether `next` has more to do without new bytes. */
  get isBusy(): boolean {
    return this.#unpacking !== undefined;
  }

  /** The next group that is complete. Its spool is the caller's to discard. */
  next(): Group | undefined {
    for (let unpacked = 0; unpacked < UNPACKED_BYTES_PER_TURN;) {
      let event = this.#unpacking?.next().value;
      if (event) unpacked += event.end - event.start;
      else {
        this.#unpacking = undefined;
        event = this.#verified.pop() ?? this.#readAhead();
      }
      if (!event) break;
      if (!this.#take(event)) continue;
      const group = this.#group!;
      if (!this.#unpacking) this.#offset += group.spool.size;
      this.#group = this.#unpacking = this.#isPast = undefined;
      return group;
    }
    return undefined;
  }

  close(): void {
    this.#group?.spool.discard();
  }

  #readAhead(): Event | undefined {
    const events = this.#verified;
    while (events.length < EVENTS_PER_CHECK && this.#packets.next()) events.push(this.#frame());
    if (!this.#checksums.areRight())
      throw impassable(`A checksum is wrong in or after ${this.#file || 'the first binlog'}.`);
    return events.reverse().pop();
  }

  #frame(): Event {
    if (this.#packets.isEof) throw new TailraceError('unavailable', 'MySQL ended the binlog stream.');
    const { bytes } = this.#packets;
    const start = this.#packets.start + 1;
    let { end } = this.#packets;
    const size = end - start;
    if (size < Header.length || uint32LE(bytes, start + Header.size) !== size) throw malformed('an event header');
    const type = bytes[start + Header.type]!;
    // This event names the file's checksum algorithm. Its own checksum was taken before the server changed its flags.
    if (type === EventType.formatDescription) this.#hasChecksums = bytes[end - CHECKSUM - 1] === 1;
    else if (this.#hasChecksums) {
      this.#checksums.add(bytes, start, end);
      end -= CHECKSUM;
    }
    // MariaDB 11.4 leaves it out of row events.
    const nextOffset = uint32LE(bytes, start + Header.nextOffset);
    return { type, bytes, start, end, offset: nextOffset && (nextOffset - size) >>> 0 };
  }

  /** Returns whether the event ends the group. */
  #take(event: Event): boolean {
    const { type, bytes, start } = event;
    switch (type) {
      case EventType.gtid:
      case EventType.taggedGtid:
      case EventType.mariadbGtid:
        // A group that is still open was cut short by a crash, and never committed.
        this.close();
        this.#offset += (event.offset - this.#offset) >>> 0;
        this.#group = new Group(
          readOpening(event),
          { file: this.#file, offset: this.#offset },
          uint32LE(bytes, start + Header.serverId),
        );
        return false;
      case EventType.query:
      case EventType.compressedQuery:
      case EventType.executeLoadQuery:
        return this.#takeQuery(event, this.#current());
      case EventType.xid:
        this.#current();
        return true;
      case EventType.xaPrepare: {
        const { xid, onePhase } = readXaPrepare(event);
        Object.assign(this.#current(), onePhase ? {} : { xid, outcome: 'prepare' });
        return true;
      }
      case EventType.transactionPayload:
        if (this.#unpacking) throw malformed('a compressed transaction');
        this.#unpacking = unpack(event);
        return false;
      case EventType.rotate:
        this.#file = bodyOf(event).slice().subarray(8).toString();
        this.#offset = 0;
        return false;
      case EventType.incident:
        if (this.#isPast?.({ file: this.#file, offset: event.offset })) return false;
        throw impassable(`The server noted in ${this.#file} that it left changes out of its binlog.`);
      case EventType.anonymousGtid:
        throw impassable(`A transaction in ${this.#file} has no GTID, as gtid_mode was not ON.`);
      case EventType.heartbeat:
        this.hasHeartbeat = true;
        return false;
      case EventType.formatDescription:
        this.hasFile = true;
        return false;
    }
    if (type === EventType.tableMap || isRowsEvent(type)) this.#current().spool.add(event);
    else if (!HARMLESS.has(type) && !(bytes[start + Header.flags]! & IGNORABLE_FLAG)) {
      throw impassable(`${this.#file} has an event of the unknown type ${type}.`, 'Upgrade Tailrace.');
    }
    return false;
  }

  #takeQuery(event: Event, group: Group): boolean {
    const text = isBegin(event) ? 'BEGIN' : readQuery(event).text.toString('utf8', 0, 1024);
    if (text === 'BEGIN' || text.startsWith('XA START')) {
      group.begun = true;
      group.thread = uint32LE(event.bytes, event.start + Header.length);
      return false;
    }
    const [, verb, xid] = /^(?:XA )?(COMMIT|ROLLBACK)(?: (X'.*))?$/.exec(text) ?? [];
    if (!verb) {
      group.addStatement(event, text);
      return !group.begun;
    }
    const outcome = verb === 'COMMIT' ? 'commit' : 'rollback';
    group.outcome = xid ? `${outcome} prepared` : outcome;
    group.xid = xid?.toLowerCase() ?? '';
    return true;
  }

  #current(): Group {
    if (!this.#group) throw malformed('a transaction');
    return this.#group;
  }
}
