import { postgresDatabase } from '../support/index.ts';
import type { ContractTarget } from './contract.ts';

export async function replicaTarget({ schema }: { schema: string }): Promise<ContractTarget> {
  const { url, sql } = await postgresDatabase();
  const items = `"${schema}".items`;
  const remove = (id: number) => sql(`delete from ${items} where id = ${id}`);
  return {
    sink: { type: 'postgres', url },
    rows: () => sql(`select * from ${items}`),
    async put({ id, title, stock, body }) {
      await remove(id);
      await sql(`insert into ${items} values ($1, $2, $3, $4)`, [id, title, stock, body]);
    },
    remove,
    drop: () => sql(`drop table ${items}`),
    empty: () => sql(`truncate ${items}`),
  };
}
