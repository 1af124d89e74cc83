import type { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ThrowawayServer } from '../src/app/demo/throwaway-server.ts';
import type { faultyProxy } from '../test/support/faulty-proxy.ts';
import type { Random } from './random.ts';

export type Link = Awaited<ReturnType<typeof faultyProxy>>;

export interface Fault {
  readonly name: string;
  readonly weight: number;
  /** Two faults that need the same thing never overlap. */
  readonly needs: readonly unknown[];
  /** It leads to a copy, which would also mend what other faults broke. So every other round goes without. */
  readonly copies?: boolean;
  /** It takes seconds to get over, so a round has one at most. */
  readonly slow?: boolean;
  /** Calls `struck` once the fault is real, and resolves once its cause is gone. */
  inject(random: Random, struck: () => void): Promise<void>;
}

const TRAFFIC_WAIT_MS = 1500;

/** Whether more passes than polls and heartbeats account for. Resolves in the very turn in which it does. */
export function isBusy({ traffic }: { traffic: EventEmitter }, random: Random): Promise<boolean> {
  let awaited = random.int(1000, 8000);
  return new Promise((resolve) => {
    const end = (busy: boolean): void => {
      clearTimeout(timer);
      traffic.off('bytes', count);
      resolve(busy);
    };
    const count = (bytes: number): void => void ((awaited -= bytes) <= 0 && end(true));
    const timer = setTimeout(end, TRAFFIC_WAIT_MS, false);
    traffic.on('bytes', count);
  });
}

/** Each strikes in the middle of an exchange, or not at all. */
export function linkFaults(side: 'source' | 'sink', link: Link, weight: number = side === 'sink' ? 4 : 2): Fault[] {
  const fault = (name: string, begin: () => void, end?: () => void): Fault => ({
    name: `${side} connection: ${name}`,
    weight,
    needs: [link],
    async inject(random, struck) {
      if (!(await isBusy(link, random))) return;
      begin();
      struck();
      if (end) await sleep(random.int(100, 900)).then(end);
    },
  });
  const drop = (): void => (link.cut(), link.heal());
  return [
    fault('cut', link.cut),
    fault('refused for a while', link.refuse.bind(link), drop),
    fault('half-open, then reset', link.halfOpen.bind(link), link.cut),
    fault('replies lost', () => link.stall('responses'), drop),
    fault('stalled', () => link.stall(), link.heal.bind(link)),
  ];
}

export function serverFaults(name: string, server: () => ThrowawayServer, needs: unknown[] = [server]): Fault[] {
  const fault = (what: string, end: 'kill' | 'stop'): Fault => ({
    name: `${name}: ${what}`,
    weight: 2,
    needs,
    slow: true,
    async inject(_, struck) {
      struck();
      await server()[end]();
      await server().start();
    },
  });
  return [fault('crash', 'kill'), fault('restart', 'stop')];
}
