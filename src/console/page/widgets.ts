import { h, type Child, type View } from './view.ts';

export type Tone = 'good' | 'warn' | 'bad' | 'info' | 'second' | 'idle';

const MIN_PLOT_POINTS = 30;

export const count = (number: number): string => number.toLocaleString('en');
export const clock = (time: number | string): string => new Date(time).toTimeString().slice(0, 8);
export const quiet = (text: string): View => h('span.quiet', {}, text);
export const pill = (tone: Tone, text: string): View => h(`span.pill.${tone}`, {}, text);
export const tag = (tone: Tone, text: string): View => h(`span.tag.${tone}`, {}, text);
export const bar = (tone: Tone, share: number, label: string): View =>
  h(`progress.${tone}`, { value: share, 'aria-label': label });

export function figure(label: string, value: string, unit: string, ...below: Child[]): View {
  return h('div.stack', {}, h('h3', {}, label), h('p.figure', {}, value, quiet(unit)), ...below);
}

export function notice(tone: Tone, { message, remedy }: { message: string; remedy?: string | undefined }): View {
  return h(`p.notice.${tone}`, { role: 'alert' }, message, !!remedy && h('code', {}, remedy));
}

/** Values a second apart, from zero up to the highest of them or to `floor`. */
export function plot(tone: Tone, values: readonly number[], floor: number, label: string): View {
  const width = Math.max(values.length, MIN_PLOT_POINTS) - 1;
  const first = width + 1 - values.length;
  const top = Math.max(floor, ...values);
  const points = values.map((value, at) => `${first + at},${(100 - (96 * value) / top).toFixed(1)}`).join(' ');
  return h(
    `svg.plot.${tone}`,
    { viewBox: `0 0 ${width} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': label },
    values.length > 1 && h('path.area', { d: `M${first},100 ${points} ${width},100` }),
    values.length > 1 && h('path.curve', { d: `M${points}` }),
  );
}
