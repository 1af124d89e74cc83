import type { Logger } from '../change/logger.ts';
import type { Sink } from '../change/sink.ts';
import type { Source } from '../change/source.ts';

/** Which copies start without being asked for. */
export type CopyPolicy = 'auto' | 'initial' | 'when_needed' | 'never';

export interface FlowOptions {
  /** The sink's name. */
  readonly name: string;
  readonly source: Source;
  readonly sink: Sink;
  readonly log: Logger;
  readonly copy: CopyPolicy;
  /** Another tool has delivered the rows that are there at the start. */
  readonly takesOver?: boolean | undefined;
  readonly rowsPerSecond?: number | undefined;
  readonly chunkBytes: number;
}
