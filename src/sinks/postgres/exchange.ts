import type pg from 'pg';
import { headerFor } from '../../clients/postgres-frames.ts';

export interface Statement {
  readonly sql: string;
  /** A buffer is in the binary format. */
  readonly values?: (string | Buffer)[];
  /** What a `COPY FROM STDIN` reads. */
  readonly input?: Buffer;
}

/** `pg`'s typings leave out its COPY messages. */
interface Connection extends pg.Connection {
  endCopyFrom(): void;
}

const ignore = (): void => {};

/**
 * Runs statements in one round trip, so that the server never waits for us between them. After an error it skips the
 * rest, COPY data included. Results are dropped.
 */
export function exchange(client: pg.Client, statements: readonly Statement[]): Promise<void> {
  return new Promise((resolve, reject) => {
    client.query({
      submit(typed: pg.Connection): void {
        const connection = typed as Connection;
        connection.stream.cork();
        for (const { sql, values = [], input } of statements) {
          connection.parse({ name: '', text: sql, types: [] }, true);
          connection.bind({ values }, true);
          connection.execute({}, true);
          if (!input) continue;
          // `pg` would copy the data to put a header before it.
          connection.stream.write(headerFor('d', input));
          connection.stream.write(input);
          connection.endCopyFrom();
        }
        connection.sync();
        connection.stream.uncork();
      },
      handleReadyForQuery: () => resolve(),
      handleError: reject,
      handleDataRow: ignore,
      handleCommandComplete: ignore,
      handleCopyInResponse: ignore,
    } as pg.Submittable);
  });
}
