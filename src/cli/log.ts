import { styleText } from 'node:util';
import { pino, type DestinationStream } from 'pino';
import type { Logger } from '../app/index.ts';
import { printable } from './printable.ts';

interface Line {
  readonly level: keyof typeof COLOURS;
  readonly time: string;
  readonly sink?: string;
  readonly msg: string;
}

const COLOURS = { info: 'cyan', warn: 'yellow', error: 'red' } as const;

/** Also removes a progress bar. */
export const CLEAR_LINE = '\r\x1b[K';

const readable: DestinationStream = {
  write(json) {
    const { level, time, sink, msg } = JSON.parse(json) as Line;
    const message = printable(msg).replaceAll('\n', '\n  ');
    const parts = [
      styleText('dim', new Date(time).toTimeString().slice(0, 8)),
      styleText(COLOURS[level], sink ?? level),
      message,
    ];
    process.stderr.write(`${CLEAR_LINE}${parts.join(' ')}\n`);
  },
};

/** To standard error: JSON lines, or on a terminal plain ones. */
export const log: Logger = pino(
  { base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
  process.stderr.isTTY ? readable : process.stderr,
);
