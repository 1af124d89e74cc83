import { buffer } from 'node:stream/consumers';
import { TailraceError } from '../../change/error.ts';
import { HttpClient, type HttpRequest } from '../../clients/http.ts';
import type { Options } from './options.ts';

type Method = 'GET' | 'PUT' | 'POST' | 'DELETE';

/** How the server describes a failure, of a request or of one item in a bulk. */
export interface Fault {
  readonly type: string;
  readonly reason?: string;
  readonly caused_by?: Fault;
}

/** The version of a deleted document is kept for a minute. A write that we count as done must not be older. */
const TIMEOUT = 55_000;
/** Faults that an operator or the cluster will lift, though their status blames the request. */
const PASSING_FAULTS = new Set(['cluster_block_exception', 'index_closed_exception']);

/** The few calls that Elasticsearch and OpenSearch answer alike. */
export class Cluster {
  readonly #http: HttpClient;

  constructor({ url, api_key, ca_file }: Options) {
    const headers = api_key ? { authorization: `ApiKey ${api_key}` } : undefined;
    this.#http = new HttpClient({ service: 'The search server', url, headers, caFile: ca_file, timeout: TIMEOUT });
  }

  /** Gives nothing if the answer has a status or a type of fault that is `expected`. */
  async attempt<Answer = object>(
    expected: readonly (number | string)[],
    method: Method,
    path: string,
    request?: HttpRequest,
  ): Promise<Answer | undefined> {
    const response = await this.#http.request(method, path, request);
    const { status, body } = response;
    const answer = parse(body);
    const fault = typeof answer?.error === 'object' ? answer.error : undefined;
    if (response.ok && answer) {
      const isPartial = answer.acknowledged === false || answer._shards?.failed;
      if (isPartial) throw this.error(503, { type: 'partial_result', reason: 'Not all nodes answered.' });
      return answer as Answer;
    }
    if (expected.includes(status) || (fault && expected.includes(fault.type))) return undefined;
    if (fault) throw this.error(status, fault);
    throw this.#http.refusal(response, answer ? undefined : 'Check that the URL leads to Elasticsearch or OpenSearch.');
  }

  async call<Answer = object>(method: Method, path: string, request?: HttpRequest): Promise<Answer> {
    return (await this.attempt<Answer>([], method, path, request))!;
  }

  /** An answer that holds documents, whose numbers `JSON.parse` could round. */
  async bytes(path: string, request: HttpRequest): Promise<Buffer> {
    try {
      return await buffer(this.#http.stream('POST', path, request));
    } catch (error) {
      // Access was proved by earlier calls, so the index or the scroll has gone.
      throw new TailraceError('unavailable', (error as Error).message, { cause: error });
    }
  }

  /** For a fault that is not about a document's content. Whatever has vanished or changed, a new claim finds afresh. */
  error(status: number, fault: Fault): TailraceError {
    if (status >= 500 || [404, 409, 429].includes(status) || PASSING_FAULTS.has(fault.type)) {
      return new TailraceError('unavailable', `${this.#http.description}: ${describeFault(fault)}`);
    }
    return this.#http.refusal({ status, body: describeFault(fault) });
  }

  close(): Promise<void> {
    return this.#http.close();
  }
}

export function describeFault({ type, reason, caused_by }: Fault): string {
  return `${type}: ${reason?.slice(0, 500)}${caused_by ? ` (${describeFault(caused_by)})` : ''}`;
}

/** An index or an alias in a path. */
export function pathOf(name: string): string {
  return `/${encodeURIComponent(name)}`;
}

interface Envelope {
  readonly error?: Fault | string;
  readonly acknowledged?: boolean;
  readonly _shards?: { readonly failed: number };
}

function parse(body: string): Envelope | undefined {
  try {
    return JSON.parse(body) as Envelope;
  } catch {
    return undefined;
  }
}
