import { TailraceError } from '../change/error.ts';

const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Milliseconds, or a number and a unit: `'250ms'`, `'30s'`, `'5m'`, `'12h'`, `'7d'`. */
export type Duration = number | `${number}${keyof typeof UNITS}`;

export const DURATION = /^(\d+(?:\.\d+)?) ?(ms|s|m|h|d)$/;

const LONGEST_BACKOFF_MS = 600_000;

/** The wait after so many failures. It doubles with each, up to ten minutes. */
export function backoffAfter(failures: number, firstMs: number): number {
  return Math.min(firstMs * 2 ** Math.min(failures - 1, 30), Math.max(firstMs, LONGEST_BACKOFF_MS));
}

export function milliseconds(duration: Duration): number {
  const [, amount, unit] = DURATION.exec(typeof duration === 'number' ? `${duration}ms` : duration) ?? [];
  if (!unit) throw new TailraceError('config', `"${duration}" is not a duration such as 250ms, 30s, 5m, 12h or 7d.`);
  return Number(amount) * UNITS[unit as keyof typeof UNITS];
}
