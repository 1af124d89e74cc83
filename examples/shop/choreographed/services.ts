// Nobody is in charge. Each service reacts to what has happened, and tells what it did, in one transaction.
import * as orders from '../domain/orders.ts';
import * as payments from '../domain/payments.ts';
import * as stock from '../domain/stock.ts';
import type { Shop } from '../shop.ts';
import { OrderPlaced, PaymentDeclined, PaymentTaken, StockRanOut, StockReserved, StockShipped } from './events.ts';

export const choreographed: Shop = {
  placeOrder: (box, order) =>
    box.transaction(async (tx) => {
      await orders.insert(tx, order);
      await box.emit(tx, OrderPlaced(order));
    }),

  order: (consumer) =>
    consumer
      .on(StockShipped, ({ orderId }, { tx }) => orders.confirm(tx, orderId))
      .on(StockRanOut, ({ orderId }, { tx }) => orders.cancel(tx, orderId, 'out of stock'))
      .on(PaymentDeclined, ({ orderId }, { tx }) => orders.cancel(tx, orderId, 'card declined')),

  payment: (consumer) =>
    consumer.on(StockReserved, async (order, { tx, emit }) => {
      const receipt = await payments.charge(tx, order);
      await emit(receipt === undefined ? PaymentDeclined(order) : PaymentTaken({ ...order, receipt }));
    }),

  stock: (consumer) =>
    consumer
      .on(OrderPlaced, async (order, { tx, emit }) => {
        await emit((await stock.reserve(tx, order)) ? StockReserved(order) : StockRanOut(order));
      })
      .on(PaymentDeclined, (order, { tx }) => stock.release(tx, order))
      .on(PaymentTaken, async (parcel, { tx, emit }) => {
        await stock.ship(tx, parcel);
        await emit(StockShipped(parcel));
      }),
};
