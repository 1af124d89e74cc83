import type { ThrowawayServer } from './throwaway-server.ts';

export interface Extras {
  readonly kafka?: boolean | undefined;
  readonly redis?: boolean | undefined;
  readonly search?: boolean | undefined;
}

/** The throwaway servers that were asked for, and their part of the config. */
export class ExtraSinks implements AsyncDisposable {
  readonly lines: string[] = [];
  brokers: string[] | undefined;
  readonly #servers: ThrowawayServer[] = [];

  async start({ kafka, redis, search }: Extras, print: (line: string) => void): Promise<void> {
    if (search) {
      print('Starting a throwaway OpenSearch.');
      const { url } = this.#keep(await (await import('./throwaway-search.ts')).startOpenSearch());
      this.lines.push(`  search: { type: elasticsearch, url: "${url}", tables: [products] }`);
    }
    if (redis) {
      print('Starting a throwaway Redis.');
      const { url } = this.#keep(await (await import('./throwaway-redis.ts')).startRedis());
      this.lines.push(`  cache: { type: redis, url: "${url}", keys: { products: ["product:{id}"] } }`);
    }
    if (kafka) {
      print('Starting a throwaway Kafka.');
      this.brokers = this.#keep(await (await import('./throwaway-kafka.ts')).startKafka()).brokers;
      const brokers = `brokers: [${this.brokers.join()}]`;
      this.lines.push(`  events: { type: kafka, ${brokers} }`, `outbox: { ${brokers} }`);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#servers.map((server) => server.remove()));
  }

  #keep<Server extends ThrowawayServer>(server: Server): Server {
    this.#servers.push(server);
    return server;
  }
}
