import { TailraceError } from '../change/error.ts';
import { HttpClient } from './http.ts';

export interface RegistryOptions {
  readonly url: string;
  readonly ca_file?: string | undefined;
}

const INCOMPATIBLE = 409;

/** A registry that speaks Confluent's API. */
export class SchemaRegistry {
  readonly #http: HttpClient;

  constructor({ url, ca_file }: RegistryOptions) {
    const headers = { 'content-type': 'application/vnd.schemaregistry.v1+json' };
    this.#http = new HttpClient({ service: 'The schema registry', url, caFile: ca_file, headers });
  }

  /** Returns the schema's id, and adds it to the subject if it is new. Throws `rejected` if the subject's rules forbid that. */
  async register(subject: string, schema: unknown): Promise<number> {
    const path = `/subjects/${encodeURIComponent(subject)}`;
    const json = { schema: JSON.stringify(schema) };
    // Looking first finds an older version too, and needs no right to write.
    let response = await this.#http.request('POST', path, { json });
    if (response.status === 404) response = await this.#http.request('POST', `${path}/versions`, { json });
    const id = response.ok ? /"id"\s*:\s*(\d+)/.exec(response.body)?.[1] : undefined;
    if (id) return Number(id);
    const refusal = this.#http.refusal(response);
    if (response.status === INCOMPATIBLE) throw new TailraceError('rejected', refusal.message);
    throw response.status >= 500 ? new TailraceError('unavailable', refusal.message) : refusal;
  }

  close(): Promise<void> {
    return this.#http.close();
  }
}
