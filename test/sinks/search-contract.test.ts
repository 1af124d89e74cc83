import { sinkContract } from './contract.ts';
import { searchProducts } from './search-server.ts';
import { searchTarget } from './search-target.ts';

for (const [title, product] of searchProducts) sinkContract(title, searchTarget(product));
