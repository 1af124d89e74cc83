// Who spends the cores in a turn: Tailrace, the source or the target. From Linux's /proc (see proc(5)).
import { readdirSync, readFileSync } from 'node:fs';
import type { Bench } from './bench.ts';

const MICROSECONDS_PER_TICK = 10_000;

/** Of a server and its children, running or ended, as PostgreSQL has a process for each connection. */
function serverMicroseconds(pid: number) {
  let ticks = 0;
  for (const name of readdirSync('/proc').filter(Number)) {
    try {
      const stat = readFileSync(`/proc/${name}/stat`, 'utf8');
      const fields = stat.slice(stat.lastIndexOf(')')).split(' ').map(Number);
      if (Number(name) === pid || fields[2] === pid) ticks += fields.slice(12, 16).reduce((sum, time) => sum + time);
    } catch {
      // It has just ended.
    }
  }
  return ticks * MICROSECONDS_PER_TICK;
}

/** Starts to meter a turn's servers. The function that it returns ends the turn, with Tailrace's time if it took part. */
export function meterTurn(servers: Partial<Record<'source' | 'target', { pid: number }>>) {
  const starts = Object.entries(servers).map(([role, { pid }]) => ({ role, pid, before: serverMicroseconds(pid) }));
  return (tailrace?: { cpuSeconds: number }) => {
    const spent = starts.map(({ role, pid, before }) => [`the ${role}`, serverMicroseconds(pid) - before] as const);
    const all = [...(tailrace ? [['Tailrace', tailrace.cpuSeconds * 1e6] as const] : []), ...spent];
    return {
      record(bench: Bench, title: string, engine: string, count: number, per = 'row') {
        for (const [who, time] of all) {
          bench.record({ name: `${title}: CPU of ${who}`, unit: `µs/${per}` }, engine, time / count);
        }
      },
    };
  };
}
