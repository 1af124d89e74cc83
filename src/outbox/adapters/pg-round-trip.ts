import type { Connection } from 'pg';
import { digest } from '../message.ts';
import { raw, type Statement, type Value } from '../sql/statement.ts';
import { textFor } from './adapter.ts';

export interface Answer {
  readonly rows: unknown[];
  readonly command: string;
}

export interface PgClient {
  query(text: string, values?: unknown[]): Promise<Answer>;
}

/** What pg's own client has, and pg-native's lacks. */
interface WireClient {
  readonly connection?: Connection;
  readonly processID?: number;
  readonly pipeline?: boolean;
  query(submittable: RoundTrip): unknown;
}

/** What we know of the server behind a connection. */
interface Session {
  /** Whether every statement reaches the same process. Unknown before the first trip. */
  direct?: boolean;
  /** By text. */
  readonly prepared: Map<string, { readonly name: string; readonly columns: readonly string[] }>;
}

const MAX_PREPARED = 100;
/** A pooler makes up the process id that it tells its clients, and may lend them another server each time. */
const PROBE = raw('SELECT pg_backend_pid()::text AS pid');

const sessions = new WeakMap<Connection, Session>();

/** Runs statements in order, until one fails, and adds to `answers`. They share a round trip if the client allows that. */
export async function inOneTrip(
  client: PgClient,
  statements: readonly Statement[],
  answers: Answer[] = [],
): Promise<Answer[]> {
  const wire = client as unknown as WireClient;
  if (!wire.connection || wire.pipeline) {
    for (const statement of statements)
      answers.push(await client.query(textFor('postgresql', statement), statement.values as Value[]));
    return answers;
  }
  const session = sessions.get(wire.connection) ?? watch(wire.connection);
  const probes = session.direct === undefined;
  try {
    return await new Promise((resolve, reject) => {
      const callback = (error?: Error | null): void => (error ? reject(error) : resolve(answers));
      wire.query(new RoundTrip(session, probes ? [PROBE, ...statements] : statements, answers, callback));
    });
  } finally {
    const probe = probes && answers.shift();
    if (probe) session.direct = (probe.rows[0] as { pid: string }).pid === String(wire.processID);
  }
}

function watch(connection: Connection): Session {
  const session: Session = { prepared: new Map() };
  sessions.set(connection, session);
  connection.on('commandComplete', ({ text }: { text: string }) => {
    if (text === 'DISCARD ALL' || text === 'DEALLOCATE ALL') session.prepared.clear();
  });
  return session;
}

/** What pg calls a submittable, as its cursors are. Cells stay text, which is all that we select. */
class RoundTrip {
  /** pg's query timeout and tracers wrap this. */
  callback: (error: Error | null, result?: Answer) => void;
  /** A tracer that adds comments to SQL sends a plain copy of any query that lacks this property. */
  readonly name = undefined;
  readonly #session: Session;
  readonly #statements: readonly Statement[];
  readonly #sent: { text: string; name: string; columns: readonly string[] | undefined }[] = [];
  readonly #answers: Answer[];
  /** Which statement the server is answering. */
  #at = 0;
  #rows: unknown[] = [];

  constructor(session: Session, statements: readonly Statement[], answers: Answer[], callback: RoundTrip['callback']) {
    this.#session = session;
    this.#statements = statements;
    this.#answers = answers;
    this.callback = callback;
  }

  /** For tracers. */
  get text(): string {
    return this.#statements.map((statement) => textFor('postgresql', statement)).join('; ');
  }

  submit(connection: Connection): void {
    const { direct, prepared } = this.#session;
    connection.stream.cork?.();
    for (const statement of this.#statements) {
      const text = textFor('postgresql', statement);
      const known = statement.frequent ? prepared.get(text) : undefined;
      const mayPrepare = statement.frequent && direct && prepared.size < MAX_PREPARED;
      const name = known?.name ?? (mayPrepare ? `tailrace_${digest(text)}` : '');
      // An earlier try may have got as far as preparing it.
      if (name && !known) connection.close({ type: 'S', name }, true);
      if (!known) connection.parse({ name, text, types: [] }, true);
      connection.bind({ statement: name, values: statement.values as Value[] }, true);
      if (!known) connection.describe({ type: 'P' }, true);
      connection.execute(null, true);
      this.#sent.push({ text, name, columns: known?.columns });
    }
    connection.sync();
    connection.stream.uncork?.();
  }

  handleRowDescription({ fields }: { fields: { name: string }[] }): void {
    this.#sent[this.#at]!.columns = fields.map(({ name }) => name);
  }

  handleDataRow({ fields }: { fields: Value[] }): void {
    const row: Record<string, Value> = {};
    this.#sent[this.#at]!.columns!.forEach((name, at) => (row[name] = fields[at]!));
    this.#rows.push(row);
  }

  handleCommandComplete({ text: command }: { text: string }): void {
    const { prepared } = this.#session;
    const { text, name, columns = [] } = this.#sent[this.#at++]!;
    if (name && !prepared.has(text)) prepared.set(text, { name, columns });
    this.#answers.push({ rows: this.#rows, command });
    this.#rows = [];
  }

  handleError(error: Error): void {
    // In case the server has lost one unseen, as to a DISCARD in a function.
    if ((error as { code?: string }).code === '26000') this.#session.prepared.clear();
    this.callback(error);
  }

  handleReadyForQuery(): void {
    this.callback(null, this.#answers.at(-1));
  }
}
