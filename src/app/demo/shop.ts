export const SHOP_SCHEMA = `
  create table products (id int primary key, name text not null, price numeric(8,2) not null, stock int not null);
  create table orders (
    id bigint generated always as identity primary key,
    product_id int not null references products,
    quantity int not null,
    total numeric(12,2) not null,
    status text not null default 'new',
    placed_at timestamptz not null default now()
  );
  create table receipts (order_id bigint primary key, sent_to text not null);
  alter table orders replica identity full;
  insert into products values (1, 'Coffee beans', 18.50, 100), (2, 'Kettle', 64.00, 20), (3, 'Filters', 4.25, 500);`;

/** One transaction of the shop, and the row that shows its effect. */
export interface ShopEvent {
  story: string;
  statements: string;
  table: 'orders' | 'products';
  id: number;
}

/** The statement that places many orders. */
export function bulkOrders(count: number): string {
  return `insert into orders (product_id, quantity, total, status)
          select id, n % 4 + 1, price * (n % 4 + 1), 'shipped'
          from generate_series(1, ${count}) n join products on id = n % 3 + 1`;
}

export function sale(product: number, quantity: number): string {
  return `update products set stock = case when stock < ${quantity} then 200 else stock end - ${quantity} where id = ${product};
          insert into orders (product_id, quantity, total)
          select id, ${quantity}, price * ${quantity} from products where id = ${product}`;
}

/** A few minutes of trade, in a shop whose next order will have the id `next`. */
export function trade(next: number): ShopEvent[] {
  const order = (id: number, story: string, statements: string): ShopEvent => ({
    story,
    statements,
    table: 'orders',
    id,
  });
  const product = (id: number, story: string, statements: string): ShopEvent => ({
    story,
    statements,
    table: 'products',
    id,
  });
  return [
    order(next, 'Two bags of beans are ordered', sale(1, 2)),
    order(next, 'The order is paid', `update orders set status = 'paid' where id = ${next}`),
    product(2, 'The kettle goes on sale', 'update products set price = 49.90 where id = 2'),
    order(next + 1, 'A kettle is ordered', sale(2, 1)),
    order(next + 1, 'That order is withdrawn', `delete from orders where id = ${next + 1}`),
    product(1, 'A delivery of beans comes in', 'update products set stock = stock + 50 where id = 1'),
    order(next, 'The first order is shipped', `update orders set status = 'shipped' where id = ${next}`),
  ];
}
