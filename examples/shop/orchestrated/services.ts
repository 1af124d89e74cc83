// One saga knows the whole story. Payment and stock do as they are told, and know nothing of each other.
import { Refusal } from 'tailrace/outbox';
import * as orders from '../domain/orders.ts';
import * as payments from '../domain/payments.ts';
import * as stock from '../domain/stock.ts';
import type { Shop } from '../shop.ts';
import { checkout } from './checkout.ts';
import { Charge, Refund, Release, Reserve, Ship } from './commands.ts';

export const orchestrated: Shop = {
  placeOrder: (box, order) =>
    box.transaction(async (tx) => {
      await orders.insert(tx, order);
      await box.start(tx, checkout, order);
    }),

  order: (consumer) =>
    consumer.orchestrate(checkout, {
      completed: ({ input }, { tx }) => orders.confirm(tx, input.orderId),
      compensated: ({ input }, { tx, failure }) => orders.cancel(tx, input.orderId, failure.reason),
    }),

  payment: (consumer) =>
    consumer
      .answer(Charge, async (order, { tx }) => {
        const receipt = await payments.charge(tx, order);
        if (receipt === undefined) throw new Refusal('card declined');
        return { receipt };
      })
      .answer(Refund, (order, { tx }) => payments.refund(tx, order)),

  stock: (consumer) =>
    consumer
      .answer(Reserve, async (order, { tx }) => {
        if (!(await stock.reserve(tx, order))) throw new Refusal('out of stock');
      })
      .answer(Release, (order, { tx }) => stock.release(tx, order))
      .answer(Ship, (parcel, { tx }) => stock.ship(tx, parcel)),
};
