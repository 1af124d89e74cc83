import { sinkContract } from '../sinks/contract.ts';
import { topicTarget } from './topic-target.ts';

sinkContract('Kafka', topicTarget(), { stopsAtGap: true });
