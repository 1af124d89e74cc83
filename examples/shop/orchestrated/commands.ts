import { command } from 'tailrace/outbox';
import { z } from 'zod';
import { Order } from '../domain/orders.ts';

const key = (order: Order): string => order.orderId;
const Receipt = z.object({ receipt: z.int() });

export const Reserve = command('stock.reserve', { schema: Order, key });
export const Release = command('stock.release', { schema: Order, key });
export const Ship = command('stock.ship', { schema: Order.extend(Receipt.shape), key });

export const Charge = command('payment.charge', { schema: Order, key, reply: Receipt });
export const Refund = command('payment.refund', { schema: Order, key });
