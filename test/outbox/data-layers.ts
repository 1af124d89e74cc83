// Each layer as its users would set it up. `tsc` checks this file too, so the adapters must infer the transaction's type.
import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { PrismaPg } from '@prisma/adapter-pg';
import { sql } from 'drizzle-orm';
import { drizzle as drizzleMysql } from 'drizzle-orm/mysql2';
import { drizzle as drizzlePg } from 'drizzle-orm/node-postgres';
import { drizzle as drizzlePostgresJs } from 'drizzle-orm/postgres-js';
import knex from 'knex';
import { CamelCasePlugin, Kysely, MysqlDialect, PostgresDialect } from 'kysely';
import mysql from 'mysql2';
import pg from 'pg';
import postgres from 'postgres';
import * as tailrace from '../../src/outbox/index.ts';
import { DataSource } from 'typeorm';

export interface Layer<Tx = any> {
  adapter: tailrace.Adapter<Tx>;
  /** What a careless caller would pass in place of a transaction. */
  root: unknown;
  /** Writes an effect, in the layer's own way. */
  write: (tx: NoInfer<Tx>, n: number) => PromiseLike<unknown>;
  close: () => unknown;
}

const layer = <Tx>(made: Layer<Tx>): Layer => made;
const insert = (n: number) => `insert into effects (k, n) values ('k', ${n})`;
// `end` resolves before the sockets close, so dropping the database may still reach them.
const pgPool = (url: string) => new pg.Pool({ connectionString: url }).on('error', () => {});

type Open = (url: string, driverOptions?: { useTextProtocol: boolean }) => Layer | Promise<Layer>;
type Tables = { effects: { k: string; n: number } };

const viaKnex =
  (client: string): Open =>
  (url) => {
    const db = knex({ client, connection: url });
    return layer({
      adapter: tailrace.fromKnex(db),
      root: db,
      write: (tx, n) => tx('effects').insert({ k: 'k', n }),
      close: () => db.destroy(),
    });
  };

const viaTypeOrm =
  (type: 'postgres' | 'mysql'): Open =>
  async (url) => {
    const db = await new DataSource({ type, url } as { type: 'postgres'; url: string }).initialize();
    return layer({
      adapter: tailrace.fromTypeOrm(db),
      root: db.manager,
      write: (tx, n) => tx.createQueryBuilder().insert().into('effects', ['k', 'n']).values({ k: 'k', n }).execute(),
      close: () => db.destroy(),
    });
  };

const viaKysely = (db: Kysely<Tables>, dialect?: 'mysql') =>
  layer({
    adapter: tailrace.fromKysely(db, dialect),
    root: db,
    write: (tx, n) => tx.insertInto('effects').values({ k: 'k', n }).execute(),
    close: () => db.destroy(),
  });

export const postgresLayers: Record<string, Open> = {
  pg(url) {
    const pool = pgPool(url);
    return layer({
      adapter: tailrace.fromPg(pool),
      root: pool,
      write: (tx, n) => tx.query({ text: insert(n) }),
      close: () => pool.end(),
    });
  },
  'postgres.js'(url) {
    const db = postgres(url, { onnotice() {} });
    return layer({
      adapter: tailrace.fromPostgresJs(db),
      root: db,
      write: (tx, n) => tx`insert into effects (k, n) values ('k', ${n})`,
      close: () => db.end(),
    });
  },
  async prisma(url) {
    const { PrismaClient } = await import('./prisma/dist/postgresql/client.ts');
    const db = new PrismaClient({
      adapter: new PrismaPg({ connectionString: url }),
      transactionOptions: { maxWait: 60_000, timeout: 60_000 },
    });
    return layer({
      adapter: tailrace.fromPrisma(db),
      root: db,
      write: (tx, n) => tx.effects.create({ data: { k: 'k', n } }),
      close: () => db.$disconnect(),
    });
  },
  'drizzle on pg'(url) {
    const db = drizzlePg(pgPool(url));
    return layer({
      adapter: tailrace.fromDrizzle(db, sql),
      root: db,
      write: (tx, n) => tx.execute(insert(n)),
      close: () => db.$client.end(),
    });
  },
  'drizzle on postgres.js'(url) {
    const db = drizzlePostgresJs(postgres(url, { onnotice() {} }));
    return layer({
      adapter: tailrace.fromDrizzle(db, sql),
      root: db,
      write: (tx, n) => tx.execute(insert(n)),
      close: () => db.$client.end(),
    });
  },
  kysely: (url) =>
    viaKysely(new Kysely({ dialect: new PostgresDialect({ pool: pgPool(url) }), plugins: [new CamelCasePlugin()] })),
  knex: viaKnex('pg'),
  typeorm: viaTypeOrm('postgres'),
};

export const mysqlLayers: Record<string, Open> = {
  mysql2(url) {
    const pool = mysql.createPool(url).promise();
    return layer({
      adapter: tailrace.fromMysql2(pool),
      root: pool,
      write: (tx, n) => tx.execute(insert(n)),
      close: () => pool.end(),
    });
  },
  async prisma(url, driverOptions) {
    const { PrismaClient } = await import('./prisma/dist/mysql/client.ts');
    const db = new PrismaClient({
      adapter: new PrismaMariaDb(url, driverOptions),
      transactionOptions: { maxWait: 60_000, timeout: 60_000 },
    });
    return layer({
      adapter: tailrace.fromPrisma(db, 'mysql'),
      root: db,
      write: (tx, n) => tx.effects.create({ data: { k: 'k', n } }),
      close: () => db.$disconnect(),
    });
  },
  drizzle(url) {
    const db = drizzleMysql(mysql.createPool(url).promise());
    return layer({
      adapter: tailrace.fromDrizzle(db, sql, 'mysql'),
      root: db,
      write: (tx, n) => tx.execute(insert(n)),
      close: () => db.$client.end(),
    });
  },
  kysely: (url) =>
    viaKysely(
      new Kysely({
        dialect: new MysqlDialect({ pool: mysql.createPool(url) as never }),
        plugins: [new CamelCasePlugin()],
      }),
      'mysql',
    ),
  knex: viaKnex('mysql2'),
  typeorm: viaTypeOrm('mysql'),
};
