import type { FlowContext } from '../../change/context.ts';
import type { Options } from './options.ts';

export interface Settings extends Options, FlowContext {
  /** Tells this sink's rows in Tailrace's own tables from those of other sinks. */
  readonly flow: string;
}
