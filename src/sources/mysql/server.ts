import { setTimeout as sleep } from 'node:timers/promises';
import { TailraceError } from '../../change/error.ts';
import { connect, destroy, identifier, mysqlError, select, socketOf, type Connection } from '../../clients/mysql.ts';
import { isBefore, type Place } from './binlog/place.ts';
import { parseGtidSet, parseOwned, type Gtid, type GtidSet } from './gtids.ts';

export interface Facts {
  readonly dialect: 'mysql' | 'mariadb';
  /** 80402 for 8.4.2. */
  readonly version: number;
  /** Whether the letter case of table names does not count. */
  readonly foldsCase: boolean;
}

/**
 * A key may be a date like February 30, a prefix key is sorted by its whole value, and a generated key is in the binlog
 * whether or not the catalog shows it.
 */
const SOURCE_SETTINGS = `SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES', max_sort_length = 3072
  /*!80030 , show_gipk_in_create_table_and_information_schema = ON */`;
const MAX_IDLE = 4;
const OWNED_GTID_POLLS = 50;

/** One server, and all our connections to it. */
export class Server {
  readonly url: string;
  readonly #open: Set<Connection> = new Set();
  readonly #idle: Connection[] = [];
  #facts: Facts | undefined;
  #closedBy: TailraceError | undefined;

  constructor(url: string) {
    this.url = url;
  }

  /** A connection of the caller's own, to be ended with `destroy`. */
  async connect(extra?: Parameters<typeof connect>[1]): Promise<Connection> {
    if (this.#closedBy) throw this.#closedBy;
    const connection = await connect(this.url, extra);
    this.#open.add(connection);
    socketOf(connection).once('close', () => this.#open.delete(connection));
    if (this.#closedBy) destroy(connection);
    await connection.query(SOURCE_SETTINGS).catch((error: unknown) => {
      destroy(connection);
      throw this.failure(error);
    });
    return connection;
  }

  /** Lends a connection. It is not used again after a failure. */
  async use<Result>(work: (connection: Connection) => Promise<Result>): Promise<Result> {
    let connection = this.#idle.pop();
    while (connection && !socketOf(connection).writable) connection = this.#idle.pop();
    connection ??= await this.connect();
    try {
      const result = await work(connection);
      if (this.#idle.length < MAX_IDLE) this.#idle.push(connection);
      else destroy(connection);
      return result;
    } catch (error) {
      destroy(connection);
      throw this.failure(error);
    }
  }

  select<Result>(sql: string, values?: unknown[]): Promise<Result[]> {
    return this.use((connection) => select<Result>(connection, sql, values));
  }

  /** The first value that a query gives, as text. */
  async value(sql: string, values?: unknown[]): Promise<string | undefined> {
    const [row] = await this.select<Record<string, string | number | null>>(sql, values);
    return Object.values(row ?? {})[0]?.toString();
  }

  async facts(): Promise<Facts> {
    if (this.#facts) return this.#facts;
    const text = (await this.value("SELECT CONCAT(@@lower_case_table_names, ' ', @@version)"))!;
    const [folding, major, minor, patch] = text.split(/\D/).map(Number) as [number, number, number, number];
    const version = 10_000 * major + 100 * minor + patch;
    return (this.#facts = { dialect: /mariadb/i.test(text) ? 'mariadb' : 'mysql', version, foldsCase: folding !== 0 });
  }

  /** The user as GRANT names it. */
  async account(): Promise<string> {
    const account = (await this.value('SELECT CURRENT_USER()'))!;
    const at = account.lastIndexOf('@');
    return `${identifier(account.slice(0, at))}@${identifier(account.slice(at + 1))}`;
  }

  /** Holds every commit that a query has seen so far. */
  async head(): Promise<GtidSet> {
    const { dialect } = await this.facts();
    if (dialect === 'mariadb') return this.gtids('gtid_binlog_pos');
    // A commit is visible a moment before its GTID goes from owned to executed. One that stays owned is still running.
    const owned = await this.#owned();
    for (let poll = 0; ; poll++) {
      const executed = await this.gtids('gtid_executed');
      if (poll === OWNED_GTID_POLLS || owned.every((gtid) => executed.has(gtid))) return executed;
      await sleep(2);
    }
  }

  /** Whether the server has logged these, be they visible or not. */
  async isLogged(gtids: GtidSet): Promise<boolean> {
    if ((await this.facts()).dialect === 'mariadb') return (await this.head()).contains(gtids);
    const owned = await this.#owned();
    const logged = await this.gtids('gtid_executed');
    for (const gtid of owned) logged.add(gtid);
    return logged.contains(gtids);
  }

  async gtids(variable: 'gtid_executed' | 'gtid_purged' | 'gtid_binlog_pos'): Promise<GtidSet> {
    return parseGtidSet((await this.facts()).dialect, (await this.value(`SELECT @@global.${variable}`)) ?? '');
  }

  /** Resolves once queries see these transactions, which the binlog may hold well before. */
  async awaitVisible(gtids: GtidSet): Promise<void> {
    if ((await this.facts()).dialect === 'mysql') {
      while ((await this.value('SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 1)', [gtids.toString()])) !== '0');
      return;
    }
    // MariaDB tells what is visible only as a place in a file, so wait for all that is written.
    const goal = await this.endOfLog();
    for (let pause = 1; isBefore(await this.use(snapshotPlace), goal); pause = Math.min(2 * pause, 100)) {
      await sleep(pause);
    }
  }

  /** MariaDB only. */
  async endOfLog(): Promise<Place> {
    const [written] = await this.select<{ File: string; Position: string }>('SHOW MASTER STATUS');
    return { file: written!.File, offset: Number(written!.Position) };
  }

  /** What to throw for an error on one of its connections. */
  failure(error: unknown): TailraceError {
    return this.#closedBy ?? mysqlError(error, this.url);
  }

  /** Fails all that is under way, and all that comes later. */
  close(reason: TailraceError = new TailraceError('unavailable', 'The connection to MySQL was closed.')): void {
    this.#closedBy ??= reason;
    for (const connection of this.#open) destroy(connection);
  }

  async #owned(): Promise<Gtid[]> {
    return parseOwned((await this.value('SELECT @@global.gtid_owned'))!);
  }
}

/** MariaDB: the place in the binlog that the session's snapshot stands for, or that a new one would. */
export async function snapshotPlace(connection: Connection): Promise<Place> {
  const [file, offset] = await select<{ Value: string }>(connection, "SHOW STATUS LIKE 'binlog_snapshot_%'");
  return { file: file!.Value, offset: Number(offset!.Value) };
}
