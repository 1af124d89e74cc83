type Log = (fields: object, message: string) => void;

/** The part of pino's interface that Tailrace uses. */
export interface Logger {
  readonly info: Log;
  readonly warn: Log;
  readonly error: Log;
}

const ignore: Log = () => {};

export const silentLogger: Logger = { info: ignore, warn: ignore, error: ignore };

/** Trouble must not pass in silence just because no logger was given. */
export const consoleLogger: Logger = {
  info: ignore,
  warn: (fields, message) => console.warn(`tailrace: ${message}`, fields),
  error: (fields, message) => console.error(`tailrace: ${message}`, fields),
};
