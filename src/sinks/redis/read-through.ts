import { randomUUID } from 'node:crypto';

interface NodeRedis {
  get(key: string): Promise<unknown>;
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

interface IoRedis {
  get(key: string): Promise<unknown>;
  call(command: string, ...values: string[]): Promise<unknown>;
}

/** A client or a cluster client of `redis` or `ioredis`. */
export type CacheClient = NodeRedis | IoRedis;

export interface ReadThroughOptions {
  /** How long a value is kept if its row never changes. By default, an hour. */
  readonly ttlSeconds?: number;
}

const LEASE_PREFIX = '\0tailrace:lease:';
/** A load that takes longer is returned, but not cached. */
const LEASE_MILLISECONDS = '30000';

const GET_OR_LEASE = `
redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2])
return redis.call('GET', KEYS[1])`;

const SET_IF_LEASED = `
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end`;

/**
 * The cached text of `key`, or else what `load` gives, which is cached unless it is `null` or `undefined`.
 *
 * A miss puts a lease under the key itself before it loads. If the row changes meanwhile, the sink deletes the lease,
 * and what was loaded is not stored. So `load` must start a fresh read on the primary, and all readers of the key must
 * come through here.
 */
export async function readThrough<Loaded extends string | null | undefined>(
  redis: CacheClient,
  key: string,
  load: () => Promise<Loaded>,
  { ttlSeconds = 3600 }: ReadThroughOptions = {},
): Promise<Loaded | string> {
  const evaluate = (script: string, ...values: string[]): Promise<unknown> =>
    'call' in redis
      ? redis.call('eval', script, '1', key, ...values)
      : redis.eval(script, { keys: [key], arguments: values });

  const held = String(
    (await redis.get(key)) ?? (await evaluate(GET_OR_LEASE, LEASE_PREFIX + randomUUID(), LEASE_MILLISECONDS)),
  );
  if (!held.startsWith(LEASE_PREFIX)) return held;
  // Another reader's lease serves as well as our own: it too was there before this load began.
  const loaded = await load();
  if (typeof loaded === 'string') await evaluate(SET_IF_LEASED, held, loaded, String(Math.ceil(ttlSeconds * 1000)));
  return loaded;
}
