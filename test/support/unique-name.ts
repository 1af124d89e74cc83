import { randomBytes } from 'node:crypto';

/** A name that is free on a shared server, and is legal as a database, role, slot, topic or index. */
export const uniqueName = (prefix = 't') => `${prefix}_${randomBytes(5).toString('hex')}`;
