// What a process has used, from Linux's /proc (see proc(5)).
import { readFileSync, writeFileSync } from 'node:fs';

const TICKS_PER_SECOND = 100;
const RESET_PEAK_MEMORY = '5';

/** User and system time of all its threads. */
export function cpuSeconds(pid: number) {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [utime, stime] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12, 14);
  return (Number(utime) + Number(stime)) / TICKS_PER_SECOND;
}

/** Its peak resident set. */
export function peakMegabytes(pid: number) {
  return (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) * 1024) / 1e6;
}

/** Starts to meter a process, and returns the function that reads what it has used since. */
export function meter(pid: number) {
  writeFileSync(`/proc/${pid}/clear_refs`, RESET_PEAK_MEMORY);
  const [cpuBefore, since] = [cpuSeconds(pid), performance.now()];
  return () => {
    const cpu = cpuSeconds(pid) - cpuBefore;
    const percentOfCore = (100 * cpu) / ((performance.now() - since) / 1000);
    return { cpuSeconds: cpu, percentOfCore, peakMegabytes: peakMegabytes(pid) };
  };
}
