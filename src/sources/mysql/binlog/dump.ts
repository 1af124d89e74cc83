import { randomInt } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { messageOf, TailraceError } from '../../../change/error.ts';
import { destroy, errorNumber, literal, type Connection } from '../../../clients/mysql.ts';
import { MysqlGtidSet, type GtidSet } from '../gtids.ts';
import { Command } from '../packets.ts';
import type { Server } from '../server.ts';
import { Assembler, type IsPast } from './assembler.ts';
import type { Group } from './group.ts';

const COM_BINLOG_DUMP = 0x12;
const COM_BINLOG_DUMP_GTID = 0x1e;
const THROUGH_GTID = 4;
const FIRST_EVENT_OFFSET = 4;
const CANNOT_SEND_BINLOG = 1236;
/** The server has one error number for all that stops a dump, so only its words tell lost history from the rest. */
const LOST_HISTORY = /purged|has more GTIDs|not in the master's binlog|Could not find GTID|diverged|missing the GTID/i;

const BACKLOG_BYTES = 16 << 10;
const CATCH_UP_MILLISECONDS = 10;
const HEARTBEAT_NANOSECONDS = 1e9;
const SILENCE_MILLISECONDS = 15_000;
/** MariaDB says nothing while it searches a file for the first transaction. */
const FIRST_SILENCE_MILLISECONDS = 120_000;

/** The server's binlog, after a set of transactions. */
export class Dump {
  /** Whether bytes are coming in as fast as they are read. */
  isBehind: boolean = false;
  readonly #server: Server;
  readonly #connection: Connection;
  readonly #command: Command;
  readonly #assembler: Assembler;
  #isUnderWay: boolean = false;
  #silence: number = 0;

  static async open(server: Server, after: GtidSet, isPast?: IsPast): Promise<Dump> {
    const connection = await server.connect();
    try {
      // Naming any checksum says that we understand them. The unique id keeps the server from ending another's dump.
      await connection.query(
        `SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',
          @master_heartbeat_period = ${HEARTBEAT_NANOSECONDS}, @source_heartbeat_period = ${HEARTBEAT_NANOSECONDS}
          /*M! , @mariadb_slave_capability = 4 */, @slave_connect_state = ${literal(after.toString())}`,
      );
      return new Dump(server, connection, request(after, randomInt(2 ** 31, 2 ** 32)), isPast);
    } catch (error) {
      destroy(connection);
      throw server.failure(error);
    }
  }

  private constructor(server: Server, connection: Connection, payload: Buffer, isPast?: IsPast) {
    this.#server = server;
    this.#connection = connection;
    this.#command = new Command(connection, payload);
    this.#assembler = new Assembler(this.#command.packets, isPast);
  }

  /** The next group, if all of it has arrived. */
  next(): Group | undefined {
    try {
      const group = this.#assembler.next();
      this.#isUnderWay ||= group !== undefined || this.#assembler.hasHeartbeat;
      return group;
    } catch (error) {
      if (errorNumber(error) !== CANNOT_SEND_BINLOG) throw this.#server.failure(error);
      // A file that is purged under us is found to be a gap at the next start.
      const code = !this.#assembler.hasFile && LOST_HISTORY.test(messageOf(error)) ? 'gap' : 'unavailable';
      throw new TailraceError(code, `MySQL cannot send its binlog: ${messageOf(error)}`, { cause: error });
    }
  }

  /** Waits until `next` may have more, or `milliseconds` have passed. Only time spent here counts as silence. */
  async wait(milliseconds: number = 1000): Promise<void> {
    if (this.#assembler.isBusy) return setImmediate();
    try {
      const patience = this.isBehind ? Math.min(milliseconds, CATCH_UP_MILLISECONDS) : milliseconds;
      const bytes = await this.#command.more(patience);
      this.isBehind = bytes >= BACKLOG_BYTES;
      this.#silence = bytes > 0 ? 0 : this.#silence + patience;
      if (this.#silence < (this.#isUnderWay ? SILENCE_MILLISECONDS : FIRST_SILENCE_MILLISECONDS)) return;
      throw new Error(`No heartbeat came for ${Math.round(this.#silence / 1000)} seconds.`);
    } catch (error) {
      throw this.#server.failure(error);
    }
  }

  /** Waits until the server has found the place, so that it will not refuse. Returns any group that came meanwhile. */
  accepted(): Promise<Group | undefined> {
    return this.#nextUnless(() => this.#assembler.hasFile);
  }

  /** Waits for the first group, which the server is known to have logged. */
  first(): Promise<Group | undefined> {
    return this.#nextUnless(() => false);
  }

  close(): void {
    this.#assembler.close();
    destroy(this.#connection);
  }

  async #nextUnless(isOver: () => boolean): Promise<Group | undefined> {
    for (;;) {
      const group = this.next();
      if (group || isOver()) return group;
      await this.wait();
    }
  }
}

function request(after: GtidSet, replicaId: number): Buffer {
  const field = (size: number, value: number): Buffer => {
    const bytes = Buffer.alloc(size);
    bytes.writeUIntLE(value, 0, Math.min(size, 4));
    return bytes;
  };
  if (!(after instanceof MysqlGtidSet)) {
    return Buffer.concat([field(1, COM_BINLOG_DUMP), field(4, FIRST_EVENT_OFFSET), field(2, 0), field(4, replicaId)]);
  }
  const gtids = after.encode();
  return Buffer.concat([
    ...[field(1, COM_BINLOG_DUMP_GTID), field(2, THROUGH_GTID), field(4, replicaId)],
    ...[field(4, 0), field(8, FIRST_EVENT_OFFSET)], // A file name of no length, and an offset in it.
    ...[field(4, gtids.length), gtids],
  ]);
}
