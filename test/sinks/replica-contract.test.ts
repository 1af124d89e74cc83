import { sinkContract } from './contract.ts';
import { replicaTarget } from './replica-target.ts';

sinkContract('A replica', replicaTarget);
