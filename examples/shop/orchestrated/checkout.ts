import { saga } from 'tailrace/outbox';
import { Order } from '../domain/orders.ts';
import { Charge, Refund, Release, Reserve, Ship } from './commands.ts';

const timeout = Number(process.env.STEP_TIMEOUT_MS ?? 30_000);

export const checkout = saga('checkout', { input: Order, id: (order) => order.orderId })
  .step('stock', { do: ({ input }) => Reserve(input), undo: ({ input }) => Release(input), timeout })
  .step('payment', { do: ({ input }) => Charge(input), undo: ({ input }) => Refund(input), timeout })
  // A parcel cannot be called back, so this step comes last, and has no timeout.
  .step('shipping', { do: ({ input, payment }) => Ship({ ...input, receipt: payment.receipt }) });
