import { startOpenSearch } from '../../src/app/demo/throwaway-search.ts';
import { sharedUrl } from './shared.ts';

export { opensearch, startOpenSearch } from '../../src/app/demo/throwaway-search.ts';

export const startShared = () => startOpenSearch();

export const sharedOpenSearch = async () => ({ url: await sharedUrl('opensearch') });
