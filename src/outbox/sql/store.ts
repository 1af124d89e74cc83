import { TailraceError } from '../../change/error.ts';
import type { Adapter } from '../adapters/adapter.ts';
import type { Dialect } from './dialect.ts';
import { mysql } from './mysql.ts';
import { postgres } from './postgres.ts';
import { DEFAULT_SCHEMA, SCHEMA_NAME } from './schema-name.ts';
import { raw, Statement, type Run } from './statement.ts';

export const dialects = { postgresql: postgres, mysql };

/** Our tables, reached through the user's data layer. */
export class Store<Tx = unknown> {
  readonly adapter: Adapter<Tx>;
  readonly dialect: Dialect;
  readonly schemaName: string;
  readonly schema: Statement;
  /** Commits each statement by itself. */
  readonly run: Run;
  readonly #open = new Set<Tx>();

  constructor(adapter: Adapter<Tx>, schemaName: string = DEFAULT_SCHEMA) {
    if (!SCHEMA_NAME.test(schemaName)) {
      throw new TailraceError('config', `The schema name "${schemaName}" must be 1 to 63 letters, digits, _ or -.`);
    }
    this.adapter = adapter;
    this.dialect = dialects[adapter.dialect];
    this.schemaName = schemaName;
    this.schema = raw(this.dialect.quote(schemaName));
    this.run = this.within(undefined);
  }

  /** With `isLast`, the one statement that is run ends the work of `transaction`, and may commit it. */
  within(tx: Tx | undefined, isLast = false): Run {
    const { dialect, adapter } = this;
    const [before, after] = dialect.binding;
    return async <Row>({ parts, values, frequent }: Statement): Promise<Row[]> => {
      const bound = new Statement(
        parts.map((part, at) => (at > 0 ? after : '') + part + (at < values.length ? before : '')),
        values.map((value) => (value === null ? null : dialect.encode(value))),
        frequent,
      );
      return dialect.decode(await adapter.run(bound, tx, isLast)) as Row[];
    };
  }

  /** Whether `transaction` has opened it, and not yet ended it. */
  hasOpen(tx: Tx): boolean {
    return this.#open.has(tx);
  }

  /** Resolves only if the transaction really committed, even where `work` swallowed an SQL error. */
  transaction<Result>(
    work: (tx: Tx, run: Run) => Promise<Result>,
    runsFirst = false,
    startNext?: () => void,
  ): Promise<Result> {
    return this.adapter.transaction(
      async (tx) => {
        const run = this.within(tx);
        this.#open.add(tx);
        const result = await work(tx, run).finally(() => this.#open.delete(tx));
        if (!this.adapter.checksCommit) await run(this.dialect.stillOpen(this.schema));
        return result;
      },
      runsFirst,
      startNext,
    );
  }
}
