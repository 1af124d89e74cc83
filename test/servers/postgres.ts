import { startPostgres } from '../../src/app/demo/throwaway-postgres.ts';
import { sharedUrl } from './shared.ts';

export { postgresPrograms, startPostgres } from '../../src/app/demo/throwaway-postgres.ts';

export const startShared = () =>
  startPostgres({
    version: Number(process.env.TAILRACE_TEST_POSTGRES_VERSION) || undefined,
    settings: { max_replication_slots: 200, max_wal_senders: 200, max_connections: 500, max_prepared_transactions: 20 },
  });

export const sharedPostgres = async () => ({ url: await sharedUrl('postgres') });
