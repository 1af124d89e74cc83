import { event } from 'tailrace/outbox';
import { z } from 'zod';
import { Order } from '../domain/orders.ts';

const key = (order: Order): string => order.orderId;

export const OrderPlaced = event('order.placed', { schema: Order, key });

export const StockReserved = event('stock.reserved', { schema: Order, key });
export const StockRanOut = event('stock.ran-out', { schema: Order, key });
export const StockShipped = event('stock.shipped', { schema: Order, key });

export const PaymentTaken = event('payment.taken', { schema: Order.extend({ receipt: z.int() }), key });
export const PaymentDeclined = event('payment.declined', { schema: Order, key });
