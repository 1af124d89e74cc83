export const DEFAULT_SCHEMA = 'tailrace';
export const SCHEMA_NAME = /^\w[\w-]{0,62}$/;
