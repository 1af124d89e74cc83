import { readFile } from 'node:fs/promises';
import { createClient, createCluster, ErrorReply, type RedisClientType, type RedisClusterType } from '@redis/client';
import { messageOf, TailraceError } from '../../change/error.ts';
import { isTlsFault } from '../../clients/tls-fault.ts';
import type { Options } from './options.ts';

/** Replies that mean "not now": a restart, a failover, a resharding, a long script, or a full disk or memory. */
const PASSING_REPLIES =
  /^(LOADING|READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK|BUSY|NOREPLICAS|MISCONF|OOM|ERR max number)/;
/** Redis serves nobody else during a command, so none may be long. */
const KEYS_PER_COMMAND = 1000;

type Send = <Reply>(command: string[]) => Promise<Reply>;

/** A server or a cluster. It never reconnects, as the server that answers next may have missed deletes. */
export class Connection {
  readonly #address: string;
  #client: RedisClientType | undefined;
  #cluster: RedisClusterType | undefined;
  #firstMasters = '';
  #failure: TailraceError | undefined;

  private constructor(url: string) {
    this.#address = new URL(url).host;
  }

  static async open(options: Options): Promise<Connection> {
    const connection = new Connection(options.url);
    try {
      await connection.#connect(options);
      return connection;
    } catch (error) {
      // A cluster client tells the cause as an event, and throws only that no node would do.
      const failure = connection.#failure ?? connection.#sort(error);
      connection.close();
      throw failure;
    }
  }

  /** Runs a script on the server that holds `key`. */
  evaluate<Reply>(script: string, key: string, values: readonly string[]): Promise<Reply> {
    const command = ['EVAL', script, '1', key, ...values];
    return this.#run(() => this.#cluster?.sendCommand(key, false, command) ?? this.#client!.sendCommand(command));
  }

  async unlink(keys: readonly string[]): Promise<void> {
    await this.#run(() => {
      const cluster = this.#cluster;
      // A cluster takes several keys in one command only if they share one of its 16,384 slots.
      if (cluster) return Promise.all(keys.map((key) => cluster.sendCommand(key, false, ['UNLINK', key])));
      const replies: Promise<unknown>[] = [];
      for (let at = 0; at < keys.length; at += KEYS_PER_COMMAND) {
        replies.push(this.#client!.sendCommand(['UNLINK', ...keys.slice(at, at + KEYS_PER_COMMAND)]));
      }
      return Promise.all(replies);
    });
  }

  async *scan(glob: string): AsyncGenerator<string[]> {
    for (const send of this.#masters()) {
      let cursor = '0';
      do {
        let keys: string[];
        [cursor, keys] = await send<[string, string[]]>([
          'SCAN',
          cursor,
          'MATCH',
          glob,
          'COUNT',
          `${KEYS_PER_COMMAND}`,
        ]);
        yield keys;
      } while (cursor !== '0');
    }
  }

  /** Changes with a restart or a failover, either of which can bring deleted keys back. */
  async runIds(): Promise<string[]> {
    const infos = await Promise.all(this.#masters().map((send) => send<string>(['INFO', 'server'])));
    return infos.map((info) => /^run_id:(\w+)/m.exec(info)?.[1] ?? '').toSorted();
  }

  close(): void {
    this.#failure ??= this.#sort(new Error('the connection was closed'));
    if (this.#client?.isOpen) this.#client.destroy();
    if (!this.#cluster?.isOpen) return;
    // It would throw at the first node that is already closed, and leave the rest open.
    for (const node of this.#cluster.nodeByAddress.values()) if (!node.client?.isOpen) node.client = undefined;
    this.#cluster.destroy();
  }

  async #connect({ url, ca_file }: Options): Promise<void> {
    const { protocol, username, password } = new URL(url);
    const tls = protocol === 'rediss:' && { tls: true as const, ...(ca_file && { ca: await readFile(ca_file) }) };
    const defaults = {
      disableOfflineQueue: true,
      // The pings keep a sound connection from timing out.
      pingInterval: 5000,
      socket: { connectTimeout: 10_000, socketTimeout: 15_000, reconnectStrategy: false as const, ...tls },
    };
    const lose = (error: unknown): void => void (this.#failure ??= this.#sort(error));
    this.#client = createClient({ url, ...defaults });
    await this.#client.on('error', lose).connect();
    if (!(await this.#client.info('cluster')).includes('cluster_enabled:1')) return;

    this.#client.destroy();
    const credentials = { username: decodeURIComponent(username) || undefined, password: decodeURIComponent(password) };
    this.#cluster = createCluster({ rootNodes: [{ url }], defaults: { ...defaults, ...credentials } });
    await this.#cluster.on('error', lose).on('node-error', lose).connect();
    this.#firstMasters = this.#masterIds();
  }

  #masters(): Send[] {
    const cluster = this.#cluster;
    if (!cluster) return [(command) => this.#run(() => this.#client!.sendCommand(command))];
    return cluster.masters.map(
      (node) => (command) => this.#run(async () => (await cluster.nodeClient(node)).sendCommand(command)),
    );
  }

  #masterIds(): string {
    return (this.#cluster?.masters ?? [])
      .map(({ id }) => id)
      .toSorted()
      .join();
  }

  async #run<Reply>(call: () => Promise<Reply>): Promise<Reply> {
    if (this.#failure) throw this.#failure;
    try {
      const reply = await call();
      // The cluster client follows a failover without a word.
      if (this.#masterIds() !== this.#firstMasters) throw new Error('the cluster has other masters now');
      return reply;
    } catch (error) {
      throw this.#sort(error);
    }
  }

  #sort(error: unknown): TailraceError {
    const cause = (error as { socketError?: unknown }).socketError ?? error;
    const message = `Redis at ${this.#address}: ${messageOf(cause)}`;
    if (cause instanceof ErrorReply && !PASSING_REPLIES.test(cause.message)) {
      const remedy = 'Check the user, the password and the database number in the URL, and what that user may do.';
      return new TailraceError('setup', message, { remedy });
    }
    const { code } = cause as NodeJS.ErrnoException;
    if (isTlsFault(code) || code === 'ENOENT') {
      const remedy = 'Check the scheme and the host in the URL. For a private authority, name its PEM file in ca_file.';
      return new TailraceError('setup', message, { cause, remedy });
    }
    return new TailraceError('unavailable', message, { cause });
  }
}
