export { explain, hasCode, TailraceError } from '../change/error.ts';
export type { Logger } from '../change/logger.ts';
export type { Verification } from '../pipeline/requests.ts';
export { readConfig } from './config-file.ts';
export { runningCopies, type RunningCopy } from './copies.ts';
export { tailrace, type Tailrace } from './tailrace.ts';
