import { sinkContract } from './contract.ts';
import { searchProducts, searchServer } from './search-server.ts';

for (const [title, product] of searchProducts) {
  sinkContract(title, async ({ name, schema }) => {
    const { sink, call, search, behind } = await searchServer(product, name);
    const alias = `${name}.${schema}.items`;
    return {
      sink,
      rows: () => search(alias).catch(() => []),
      put: (item) => call('PUT', `/${alias}/_doc/${item.id}`, item),
      remove: (id) => call('DELETE', `/${alias}/_doc/${id}`),
      drop: async () => call('DELETE', `/${await behind(alias)}`),
    };
  });
}
