import { randomUUID } from 'node:crypto';
import type { FlowContext } from '../../change/context.ts';
import { hasCode } from '../../change/error.ts';
import { fault, ok, warning, type Examination } from '../../change/finding.ts';
import { checkpointKey } from './checkpoint.ts';
import { Connection } from './connection.ts';
import { TABLES_IGNORED, type Options } from './options.ts';
import { globOf, parseTemplate } from './template-syntax.ts';

export async function* examine(options: Options, context: FlowContext): Examination {
  if (options.tables) yield warning(TABLES_IGNORED);
  const checkpoint = checkpointKey(context);
  const templates = Object.values(options.keys).flatMap((list) => list.map((text) => parseTemplate(text)!));
  let connection: Connection | undefined;
  try {
    connection = await Connection.open(options);
    // Nobody has these keys or this field, so the attempts show our rights and delete nothing.
    const nobody = randomUUID();
    const keys = templates.filter(({ columns }) => columns.length > 0).map(({ literals }) => literals.join(nobody));
    await connection.unlink(keys);
    await connection.evaluate(`return redis.call('HDEL', KEYS[1], ARGV[1])`, checkpoint, [nobody]);
    await connection.scan(nobody).next();
    const memory = await connection.evaluate<string>(`return redis.call('INFO', 'memory')`, checkpoint, []);
    yield ok('Its user may delete the keys and keep the checkpoint.');
    if (/^maxmemory:[1-9]/m.test(memory) && /^maxmemory_policy:allkeys/m.test(memory)) {
      yield warning(
        "Redis may evict the checkpoint. Each time that it does, all of this sink's keys are cleared.",
        'Give cached values a TTL, and run: CONFIG SET maxmemory-policy volatile-lru\n' +
          'On ElastiCache, Memorystore and Azure set the parameter of that name.',
      );
    }
  } catch (error) {
    // A login also fails for a wrong password or certificate, which no ACL mends.
    if (!hasCode(error, 'setup') || !(connection || error.message.includes('NOPERM'))) throw error;
    const user = decodeURIComponent(new URL(options.url).username) || 'default';
    const patterns = [checkpoint, ...templates.map(({ literals }) => globOf(literals))].map((key) => `~${key}`);
    const commands = '+ping +info +select +cluster|slots +scan +unlink +eval +hget +hset +hdel +hkeys';
    yield fault(error.message, `Run: ACL SETUSER ${user} ${patterns.join(' ')} ${commands}`);
  } finally {
    connection?.close();
  }
}
