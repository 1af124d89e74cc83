import type { FlowContext } from '../../change/context.ts';
import type { Options } from './options.ts';

/** What a sink calls its own in the cluster. */
export interface Names {
  readonly prefix: string;
  readonly checkpointTopic: string;
  /** Absent where it does without fencing. */
  readonly transactionalId: string | undefined;
}

export function namesOf(options: Options, { name, sinkName }: FlowContext): Names {
  const prefix = options.topic_prefix ?? name;
  return {
    prefix,
    checkpointTopic: options.checkpoint_topic ?? `${prefix}.tailrace-checkpoint-${sinkName}`,
    transactionalId: options.fencing ? `${name}.tailrace-${sinkName}` : undefined,
  };
}
