import { hasCode, isTransient, TailraceError } from '../../change/error.ts';

/** Where drivers and ORMs keep a code, and the error that they wrap. */
const CODE_FIELDS = ['code', 'errno', 'sqlState', 'originalCode'];
const WRAPPED_FIELDS = ['cause', 'driverError', 'meta', 'driverAdapterError'];

/** Deadlocks, serialization failures, lock timeouts and lost connections, as each layer names them. */
const FLEETING = /^(40001|40P01|55P03|08...|57P0.|1205|1213|P2034|P1017|ECONNRESET|EPIPE|(PROTOCOL_)?CONNECTION_\w+)$/;
/** Bad credentials, missing rights, and objects that do not exist. */
const REFUSAL = /^(28...|3[DF]000|42...|1044|1045|1049|1142|1146)$/;
const MISSING_TABLE = /^(42P01|42883|3F000|1049|1146|1305)$/;

/** Whether an error, or one that it wraps, has a matching SQLSTATE, MySQL number or driver code. */
export function hasDriverCode(error: unknown, pattern: RegExp, depth = 0): boolean {
  if (typeof error !== 'object' || error === null || depth > 6) return false;
  const fields = error as Record<string, string | number | undefined>;
  return (
    CODE_FIELDS.some((field) => pattern.test(String(fields[field]))) ||
    WRAPPED_FIELDS.some((field) => hasDriverCode(fields[field], pattern, depth + 1))
  );
}

/** Whether the same transaction may well succeed if it is simply run again. */
export function isFleeting(error: unknown): boolean {
  return hasDriverCode(error, FLEETING);
}

/** Whether nothing but a person can mend it. */
export function isRefusal(error: unknown): boolean {
  if (isTransient(error)) return false;
  return hasCode(error, 'config', 'usage', 'setup', 'undecodable', 'limit', 'gap') || hasDriverCode(error, REFUSAL);
}

export function isMissingTable(error: unknown): boolean {
  return hasDriverCode(error, MISSING_TABLE);
}

export function swallowedError(cause?: unknown): TailraceError {
  return new TailraceError('usage', 'The transaction was rolled back, because an SQL error in it was swallowed.', {
    remedy: 'Let the error through, or wrap the statement that may fail in a savepoint.',
    cause,
  });
}
