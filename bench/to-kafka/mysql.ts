// The benchmarks' table on MySQL.
import { setTimeout as sleep } from 'node:timers/promises';
import { createConnection, type RowDataPacket } from 'mysql2/promise';
import { startMysql } from '../../test/servers/mysql.ts';
import { uniqueName } from '../../test/support/unique-name.ts';
import type { Bench } from '../shared/bench.ts';
import { OrdersChecksum } from '../shared/orders.ts';
import type { Orders, Source } from './rig.ts';

const values = `n, n * 7919 % 100000, n * 31 % 100000 / 100, elt(n % 4 + 1, 'new', 'paid', 'shipped', 'returned'),
  concat('Leave it at the door, code ', md5(n)),
  json_object('channel', 'web', 'items', n % 9 + 1, 'coupon', concat('SAVE', n % 50)), n % 3 > 0, now(6)`;

const SCHEMA = `set time_zone = '+00:00';
  create table orders (id bigint primary key, user_id int, amount decimal(12,2), status text, note text, meta json,
    paid boolean, created_at timestamp(6));
  create table hundred with recursive s (i) as (select 1 union all select i + 1 from s where i < 100) select i from s;
  create procedure add_singly(n bigint, last bigint)
    while n <= last do insert into orders values (${values}); set n = n + 1; end while;
  create procedure add_hundreds(base bigint, last bigint)
    while base < last do
      insert into orders select ${values} from (select base + i as n from hundred) numbers;
      set base = base + 100;
    end while`;

/** MySQL 8.4, set up so that the disk is not what is measured. */
export async function mysqlSource(bench: Bench): Promise<Source> {
  const settings = {
    innodb_buffer_pool_size: '1G',
    innodb_redo_log_capacity: '2G',
    innodb_flush_log_at_trx_commit: 0,
    innodb_doublewrite: 'OFF',
    innodb_log_writer_threads: 'OFF',
  };
  const server = await bench.own(startMysql({ settings }));

  async function orders(): Promise<Orders> {
    const name = uniqueName('db');
    const connection = await createConnection({ uri: server.url, multipleStatements: true });
    bench.defer(() => connection.destroy());
    await connection.query(`create database ${name}; use ${name}; ${SCHEMA}`);
    let count = 0;
    const load = (rows: number, perTransaction: number) =>
      connection.query(
        perTransaction === 1
          ? `call add_singly(${count + 1}, ${(count += rows)})`
          : `call add_hundreds(${count}, ${(count += rows)})`,
      );
    return {
      connector: 'mysql',
      url: `${server.url}/${name}`,
      schema: name,
      tuning: { 'include.schema.changes': false },
      load,
      async writeAtRate(perSecond, seconds) {
        const [before, end] = [count, performance.now() + 1000 * seconds];
        for (let due = performance.now(); performance.now() < end; await load(1, 1)) {
          due -= (1000 / perSecond) * Math.log(1 - Math.random());
          if (due > performance.now()) await sleep(due - performance.now());
        }
        return count - before;
      },
      async checksum() {
        const row = `concat_ws('|', id, user_id, amount, status, note, replace(meta, ' ', ''), paid,
          date_format(created_at, '%Y-%m-%dT%H:%i:%s.%f'))`;
        const [[total]] = await connection.query<RowDataPacket[]>(
          `select count(*) as count, sum(conv(left(md5(${row}), 7), 16, 10)) as sum from orders`,
        );
        return Object.assign(new OrdersChecksum({ compactJson: true }), {
          rows: total!.count,
          sum: Number(total!.sum),
        });
      },
      /** Also starts a new binlog, so that later runs need not skip over this one's. */
      drop: () => connection.query(`drop database ${name}; flush binary logs`),
    };
  }

  return { pid: server.pid, orders };
}
