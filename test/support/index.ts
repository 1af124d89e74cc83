export { freePort } from '../../src/app/demo/free-port.ts';
export { cleanUp, owned } from './clean-up.ts';
export * from './eventually.ts';
export * from './faulty-proxy.ts';
export * from './mysql-database.ts';
export * from './postgres-database.ts';
export * from './tailrace.ts';
export * from './topic.ts';
export * from './unique-name.ts';
