import { median } from './statistics.ts';

/** A bound on the first engine's median. With `of`, it bounds the ratio to that engine's. */
export type Target = ({ atLeast: number } | { atMost: number } | { below: number }) & { of?: string };

export interface Measure {
  name: string;
  unit: string;
  target?: Target;
}

export interface Result {
  measure: Measure;
  /** By engine. */
  samples: Record<string, number[]>;
}

export const formatFigure = (value: number) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

/** A Markdown table of medians, each with the range of its samples. */
export function resultTable(results: Result[], engines: string[], { judge }: { judge: boolean }) {
  const columns = engines.filter((engine) => results.some(({ samples }) => samples[engine]));
  const lines = [
    ['', ...columns, 'Target', 'Result'],
    ...results.map(({ measure: { name, unit, target }, samples }) => [
      `${name} (${unit})`,
      ...columns.map((engine) => summary(samples[engine])),
      target ? describe(target) : '',
      target && judge ? verdict(target, samples[engines[0]!], samples) : '',
    ]),
  ];
  const widths = lines[0]!.map((_, column) => Math.max(3, ...lines.map((line) => line[column]!.length)));
  return lines
    .toSpliced(
      1,
      0,
      widths.map((width) => '-'.repeat(width)),
    )
    .map((line) => `| ${line.map((cell, column) => cell.padEnd(widths[column]!)).join(' | ')} |`)
    .join('\n');
}

function summary(samples: number[] | undefined) {
  if (!samples) return '';
  const range = ` (${formatFigure(Math.min(...samples))} to ${formatFigure(Math.max(...samples))})`;
  return formatFigure(median(samples)) + (samples.length > 1 ? range : '');
}

function bound(target: Target): { sign: string; limit: number; holds: (value: number) => boolean } {
  if ('atLeast' in target) return { sign: '≥', limit: target.atLeast, holds: (value) => value >= target.atLeast };
  if ('atMost' in target) return { sign: '≤', limit: target.atMost, holds: (value) => value <= target.atMost };
  return { sign: '<', limit: target.below, holds: (value) => value < target.below };
}

function describe(target: Target) {
  const { sign, limit } = bound(target);
  return `${sign} ${formatFigure(limit)}${target.of ? `x ${target.of}` : ''}`;
}

function verdict(target: Target, ours: number[] | undefined, samples: Result['samples']) {
  const base = target.of ? samples[target.of] : [1];
  if (!ours || !base) return '';
  const value = median(ours) / median(base);
  return (target.of ? `${formatFigure(value)}x, ` : '') + (bound(target).holds(value) ? 'met' : 'MISSED');
}
