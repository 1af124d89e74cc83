import { runningCopies, type RunningCopy, type Tailrace } from '../app/index.ts';
import { CLEAR_LINE } from './log.ts';

const WIDTH = 20;
const REDRAW_MS = 200;

/** On a terminal, shows the copies that this process makes while `work` runs. */
export function withProgress(app: Tailrace, work: () => Promise<void>): Promise<void> {
  if (!process.stderr.isTTY) return work();
  return app.withFlows(undefined, async (flows) => {
    let shown = '';
    const draw = (line: string): void => {
      if (line || shown) process.stderr.write(CLEAR_LINE + line.slice(0, (process.stderr.columns || 80) - 1));
      shown = line;
    };
    const timer = setInterval(() => draw(runningCopies(flows).map(describe).join('  ')), REDRAW_MS);
    try {
      await work();
    } finally {
      clearInterval(timer);
      draw('');
    }
  });
}

function describe({ sink, table, rows, progress, waiting }: RunningCopy): string {
  const bar = '█'.repeat(Math.round(progress * WIDTH)).padEnd(WIDTH, '░');
  const more = waiting > 0 ? `, ${waiting} more to come` : '';
  return `${sink} ${bar} ${Math.floor(progress * 100)}% ${table}, ${rows.toLocaleString('en')} rows${more}`;
}
