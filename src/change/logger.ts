type Log = (fields: object, message: string) => void;

/** The part of pino's interface that Tailrace uses. */
export interface Logger {
  readonly info: Log;
  readonly warn: Log;
  readonly error: Log;
}

const ignore: Log = () => {};

export const silentLogger: Logger = { info: ignore, warn: ignore, error: ignore };
