import { createRequire } from 'node:module';
import type * as OpenTelemetry from '@opentelemetry/api';
import type { Headers } from './message.ts';

const api = ((): typeof OpenTelemetry | undefined => {
  try {
    return createRequire(import.meta.url)('@opentelemetry/api') as typeof OpenTelemetry;
  } catch {
    return undefined;
  }
})();

/** `traceparent` and its kin, if the application uses OpenTelemetry. */
export function traceHeaders(): Record<string, string> {
  const headers = {};
  api?.propagation.inject(api.context.active(), headers);
  return headers;
}

/** Runs `work` in the trace that emitted an event. */
export function inTraceOf<Result>(headers: Headers, work: () => Result): Result {
  return api ? api.context.with(api.propagation.extract(api.ROOT_CONTEXT, headers), work) : work();
}
