import { randomUUID } from 'node:crypto';
import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import type { Records } from '../../change/sink.ts';
import type { Connection } from './connection.ts';

const PREFIX = 'tailrace:checkpoint:';

const READ = `
local found = {}
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  if field:sub(1, #ARGV[1]) == ARGV[1] then found[#found + 1] = { field, redis.call('HGET', KEYS[1], field) } end
end
return found`;

// Deleting first lets the script go on when Redis is out of memory, and a full cache must still be invalidated.
const WRITE = `
for field, owner in pairs(cjson.decode(ARGV[1])) do
  if redis.call('HGET', KEYS[1], field) ~= owner then return 0 end
end
for field, text in pairs(cjson.decode(ARGV[2])) do
  redis.call('HDEL', KEYS[1], field)
  if text ~= cjson.null then redis.call('HSET', KEYS[1], field, text) end
end
return 1`;

export function checkpointKey({ name, sinkName }: FlowContext): string {
  return `${PREFIX}${name}:${sinkName}`;
}

export function isCheckpointKey(key: string): boolean {
  return key.startsWith(PREFIX);
}

/** One hash, with a field for each record and one for the owner of each lane. */
export class Checkpoint {
  readonly #connection: Connection;
  readonly #key: string;
  #owned: Records = {};

  constructor(connection: Connection, context: FlowContext) {
    this.#connection = connection;
    this.#key = checkpointKey(context);
  }

  async read(prefix: string): Promise<Map<string, string>> {
    const fields = await this.#connection.evaluate<[string, string][]>(READ, this.#key, [`record:${prefix}`]);
    return new Map(fields.map(([field, text]) => [field.slice('record:'.length), text]));
  }

  /** After `own`, throws `fenced` unless the lanes are still ours. */
  write(records: Records): Promise<void> {
    return this.#set(Object.fromEntries(Object.entries(records).map(([name, text]) => [`record:${name}`, text])));
  }

  /** An owner is a random token: a counter would start over when the hash is flushed or evicted. */
  async own(lanes: readonly string[]): Promise<void> {
    const token = randomUUID();
    const owned = Object.fromEntries(lanes.map((lane) => [`owner:${lane}`, token]));
    await this.#set(owned);
    this.#owned = owned;
  }

  async #set(fields: Records): Promise<void> {
    const values = [JSON.stringify(this.#owned), JSON.stringify(fields)];
    if (await this.#connection.evaluate<number>(WRITE, this.#key, values)) return;
    throw new TailraceError('fenced', `The checkpoint ${this.#key} has a newer owner, or was flushed or evicted.`);
  }
}
