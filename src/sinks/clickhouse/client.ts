import { TailraceError } from '../../change/error.ts';
import { HttpClient, type HttpResponse } from '../../clients/http.ts';
import type { Options } from './options.ts';

/** A profile may set any of these otherwise, and then a value would change or an insert be acknowledged too soon. */
export const SETTINGS = {
  async_insert: 0,
  date_time_input_format: 'basic',
  date_time_output_format: 'simple',
  precise_float_parsing: 1,
  input_format_tsv_empty_as_default: 0,
  output_format_decimal_trailing_zeros: 1,
  output_format_json_quote_64bit_integers: 1,
};

const UNKNOWN_TABLE = 60;
const UNKNOWN_DATABASE = 81;
/** Timeouts, network faults, too many queries or parts, no memory or space, a read-only table, a cancel, Keeper. */
const OUTAGES = [159, 202, 209, 210, 236, 241, 242, 243, 252, 319, 394, 999];
const NO_TABLE = [UNKNOWN_TABLE, UNKNOWN_DATABASE];
const NO_COLUMN = [10, 16, 47];
/** How ClickHouse says that the fault lies in a materialized view on the table. */
const IN_VIEW = /while pushing to view|materialized view|of view /i;
/** An ALTER answers only when it has rewritten the table. */
const ALTER_TIMEOUT_MS = 6 * 3_600_000;

export const identifier = (name: string): string => `\`${name.replaceAll(/[`\\]/g, '\\$&')}\``;
export const literal = (text: string): string => `'${text.replaceAll(/['\\]/g, '\\$&').replaceAll('\0', '\\0')}'`;

/** ClickHouse's own number for what went wrong. */
export function exceptionCode(error: unknown): number | undefined {
  const code = error instanceof TailraceError ? /\bCode: (\d+)\./.exec(error.message)?.[1] : undefined;
  return code === undefined ? undefined : Number(code);
}

export function isMissing(error: unknown): boolean {
  return NO_TABLE.includes(exceptionCode(error)!);
}

/** SQL over HTTP, for one database. */
export class ClickHouse {
  readonly database: string;
  readonly #http: HttpClient;
  readonly #patient: HttpClient;

  constructor({ url, ca_file: caFile }: Options) {
    const server = new URL(url);
    const named = decodeURIComponent(server.pathname.replaceAll(/^\/+|\/+$/g, ''));
    this.database = named || (server.searchParams.get('database') ?? 'default');
    server.pathname = '';
    server.searchParams.delete('database');
    const options = { service: 'ClickHouse', url: server.href, caFile };
    this.#http = new HttpClient(options);
    this.#patient = new HttpClient({ ...options, timeout: ALTER_TIMEOUT_MS });
  }

  /** A table's full, quoted name. */
  table(name: string): string {
    return `${identifier(this.database)}.${identifier(name)}`;
  }

  /** Runs a statement that may take hours. */
  async run(sql: string): Promise<void> {
    this.#check(await this.#patient.request('POST', '/', { query: SETTINGS, body: sql }), NO_TABLE);
  }

  /** Numbers of 64 bits come as strings. */
  async select<Result>(sql: string): Promise<Result[]> {
    const query = { ...SETTINGS, wait_end_of_query: 1 };
    const body = this.#check(await this.#http.request('POST', '/', { query, body: `${sql} FORMAT JSON` }));
    return (JSON.parse(body) as { data: Result[] }).data;
  }

  /** `body` is an INSERT, followed by its data if it has any. */
  async insert(body: Buffer | string): Promise<void> {
    this.#check(await this.#http.request('POST', '/', { query: SETTINGS, body }));
  }

  async *stream(sql: string): AsyncIterable<Buffer> {
    try {
      yield* this.#patient.stream('POST', '/', { query: SETTINGS, body: sql });
    } catch (error) {
      throw classify(error as TailraceError);
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#http.close(), this.#patient.close()]);
  }

  #check(response: HttpResponse, vanished?: readonly number[]): string {
    if (response.ok) return response.body;
    throw classify(this.#http.refusal(response), vanished);
  }
}

/**
 * The next claim puts back a table or a column of ours that has `vanished`. It cannot mend the user's view, nor an index
 * or a default of theirs that stands in the way of an ALTER.
 */
function classify(error: TailraceError, vanished: readonly number[] = [...NO_TABLE, ...NO_COLUMN]): TailraceError {
  const code = exceptionCode(error)!;
  const passes = OUTAGES.includes(code) || (vanished.includes(code) && !IN_VIEW.test(error.message));
  if (passes) return new TailraceError('unavailable', error.message);
  if (![...NO_TABLE, ...NO_COLUMN].includes(code)) return error;
  return new TailraceError('setup', error.message, {
    remedy: 'Drop or change the view, index or column that needs it.',
  });
}
