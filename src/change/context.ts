import type { Logger } from './logger.ts';
import type { Selection } from './selection.ts';

/** What the source and the sink of one flow are both told when they are made. */
export interface FlowContext {
  /** The config's `name`. It has lower-case letters, digits, `_`, `-` and `.` only. */
  readonly name: string;
  /** The sink's name in the config, of the same characters. */
  readonly sinkName: string;
  readonly selection: Selection;
  readonly log: Logger;
}
