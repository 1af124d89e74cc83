import type { FlowContext } from '../../change/context.ts';
import { explain, TailraceError } from '../../change/error.ts';
import { qualifiedName } from '../../change/table.ts';
import type { PostgresSession } from '../../clients/postgres-session.ts';
import { identifier } from '../../clients/postgres.ts';
import { readCatalog, type Entry } from './catalog.ts';
import type { Definition } from './definition.ts';
import type { Options } from './options.ts';
import { harmIn, partitionFault, tableFaults, type Server } from './preflight.ts';
import {
  alterPublicationSql,
  changePublication,
  claimPublicationSql,
  createPublicationSql,
  readPublication,
  type Publication,
} from './publication.ts';

/** Keeps the publication in step with the tables that the config selects, without ever harming one of them. */
export class Capture {
  readonly publication: string;
  /** Whether this object created the publication. */
  created: boolean = false;
  readonly #session: PostgresSession;
  readonly #options: Options;
  readonly #context: FlowContext;
  readonly #passedOver: Set<string>;
  #captured: Set<string> | undefined;

  /** `passedOver` names the tables that turned up unready. It outlasts a reconnection, which they must not stop. */
  constructor(
    session: PostgresSession,
    publication: string,
    options: Options,
    context: FlowContext,
    passedOver: Set<string> = new Set(),
  ) {
    this.#passedOver = passedOver;
    this.#session = session;
    this.publication = publication;
    this.#options = options;
    this.#context = context;
  }

  read(): Promise<{ publication: Publication | undefined; entries: Entry[] }> {
    const { insertsOnly, take_over } = this.#options;
    const wanted = {
      ...this.#context,
      publication: this.publication,
      ownTables: !!insertsOnly,
      takesOver: !!take_over,
    };
    return this.#session.inSnapshot(async (query) => ({
      publication: await readPublication(query, this.publication),
      entries: await readCatalog(query, wanted),
    }));
  }

  /** Why a table cannot be captured. */
  *faults(entry: Entry, publication: Publication | undefined, server: Server): Generator<TailraceError> {
    const identityFault = this.#options.insertsOnly ? undefined : (harmIn(entry) ?? partitionFault(entry));
    if (identityFault) yield identityFault;
    yield* tableFaults(entry, this.#context.selection, server);
    if (!publication || publication.ours) return;

    const alter = `ALTER PUBLICATION ${identifier(this.publication)}`;
    const fault = (what: string, sql: string): TailraceError =>
      new TailraceError('setup', `Publication ${this.publication} ${what}.`, { remedy: `Run: ${sql}` });
    const name = qualifiedName(entry.definition);
    if (entry.definition.partitioned && !publication.viaRoot) {
      yield fault(`sends ${name} under its partitions' names`, `${alter} SET (publish_via_partition_root = true);`);
    } else if (!entry.access.published) {
      yield fault(`lacks ${name}`, alterPublicationSql(this.publication, 'ADD', [entry.definition]));
    }
    // Another tool's publication leaves out what its consumers never got.
    if (this.#options.take_over) return;
    if (!(this.#options.insertsOnly ? publication.inserts : publication.allOperations)) {
      yield fault('leaves out some kinds of change', `${alter} SET (publish = 'insert, update, delete, truncate');`);
    }
  }

  /** Returns the captured tables. A table that turns up later and is not ready, as in a migration, only gets a warning. */
  async update(server: Server): Promise<{ publicationOid: string; definitions: Definition[] }> {
    const { publication, entries } = await this.read();
    if (!this.#captured) this.#context.selection.check(entries.map((entry) => entry.definition));
    if (!publication && (this.#options.publication !== undefined || this.#captured)) {
      throw new TailraceError(
        this.#captured ? 'unavailable' : 'setup',
        `Publication ${this.publication} does not exist.`,
        {
          remedy: 'Run what "tailrace sql" prints.',
        },
      );
    }

    if (publication?.ours && this.#options.publication === undefined) {
      const harmless = this.#options.insertsOnly ? entries : entries.filter((entry) => !harmIn(entry));
      const safe = new Set(harmless.map((entry) => entry.definition.oid));
      const unwanted = publication.tables.filter((table) => !safe.has(table.oid));
      if (unwanted.length > 0) await this.#change(alterPublicationSql(this.publication, 'DROP', unwanted));
    }

    const ready = entries.filter((entry) => this.#isReady(entry, publication, server));
    const definitions = ready.map((entry) => entry.definition);
    const missing = ready.filter((entry) => !entry.access.published).map((entry) => entry.definition);
    if (!publication) {
      const kind = { version: server.version, insertsOnly: !!this.#options.insertsOnly };
      await this.#change(createPublicationSql(this.publication, missing, kind) + claimPublicationSql(this.publication));
      this.created = true;
    } else if (missing.length > 0) {
      await this.#change(alterPublicationSql(this.publication, 'ADD', missing));
    } else {
      this.#captured = new Set(definitions.map(qualifiedName));
      if (this.#captured.size < definitions.length) throw ambiguousNames(definitions);
      return { publicationOid: publication.oid, definitions };
    }
    return this.update(server);
  }

  #isReady(entry: Entry, publication: Publication | undefined, server: Server): boolean {
    const [fault] = this.faults(entry, publication, server);
    const name = qualifiedName(entry.definition);
    if (!fault) {
      this.#passedOver.delete(name);
      return true;
    }
    const expected = this.#captured?.has(name) ?? !(this.#options.lenient || this.#passedOver.has(name));
    if (expected) throw fault;
    if (!this.#passedOver.has(name)) this.#context.log.warn({ table: name }, `Not captured. ${explain(fault)}`);
    this.#passedOver.add(name);
    return false;
  }

  #change(sql: string): Promise<void> {
    return changePublication(this.#session.query, sql);
  }
}

function ambiguousNames(definitions: readonly Definition[]): TailraceError {
  const twice = definitions.map(qualifiedName).find((name, index, names) => names.indexOf(name) !== index);
  return new TailraceError('config', `Two tables are both called ${twice}, because of a dot in a name.`, {
    remedy: 'Rename one of them.',
  });
}
