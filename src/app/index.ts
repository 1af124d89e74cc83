// Even `--help` loads this, so it has no value that needs the config's schema or the pipeline.
export { explain, hasCode, TailraceError } from '../change/error.ts';
export type { Logger } from '../change/logger.ts';
export type { Verification } from '../pipeline/requests.ts';
export type { CheckedConfig } from './config.ts';
export { runningCopies, type RunningCopy } from './copies.ts';
export type { Tailrace } from './tailrace.ts';
