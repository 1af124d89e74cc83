import type { ContractTarget } from './contract.ts';
import { searchServer } from './search-server.ts';

export const searchTarget =
  (product?: Parameters<typeof searchServer>[0]) =>
  async ({ name, schema }: { name: string; schema: string }): Promise<ContractTarget> => {
    const { sink, call, search, behind } = await searchServer(product, name);
    const alias = `${name}.${schema}.items`;
    return {
      sink,
      rows: () => search(alias).catch(() => []),
      put: (item) => call('PUT', `/${alias}/_doc/${item.id}`, item),
      remove: (id) => call('DELETE', `/${alias}/_doc/${id}`),
      drop: async () => call('DELETE', `/${await behind(alias)}`),
    };
  };
