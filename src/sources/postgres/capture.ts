import type { FlowContext } from '../../change/context.ts';
import { explain, TailraceError } from '../../change/error.ts';
import { qualifiedName, type TableName } from '../../change/table.ts';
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
  lockedAmong,
  readPublication,
  type Publication,
} from './publication.ts';

/** Keeps the publication in step with the tables that the config selects, without ever harming one of them. */
export class Capture {
  readonly publication: string;
  /** Whether this object created the publication. */
  created: boolean = false;
  /** Whether there is a slot, so that a table may have turned up since the first start. */
  resumes: boolean = false;
  /** The tables that are left out until another session's lock on them ends. */
  locked: ReadonlySet<number> = new Set();
  readonly #session: PostgresSession;
  readonly #options: Options;
  readonly #context: FlowContext;
  readonly #passedOver: Set<string>;
  /** Why tables were passed over at this start. Only the checkpoint can tell whether they had been captured. */
  readonly #excused = new Map<string, TailraceError>();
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

  /** Whether a table that was left out for a lock can be published now. */
  async hasUnlocked(): Promise<boolean> {
    return (await lockedAmong(this.#session.query, [...this.locked])).size < this.locked.size;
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

    const fit = entries.filter((entry) => this.#isReady(entry, publication, server));
    const ready = publication ? await this.#unlocked(fit) : fit;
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

  /** Throws if one of the checkpoint's tables was passed over at this start or, with no checkpoint, if any was. */
  require(saved: readonly TableName[] | undefined): void {
    for (const name of saved?.map(qualifiedName) ?? this.#excused.keys()) {
      const fault = this.#excused.get(name);
      if (fault) throw fault;
    }
  }

  #isReady(entry: Entry, publication: Publication | undefined, server: Server): boolean {
    const [fault] = this.faults(entry, publication, server);
    if (fault && !this.#passOver(entry.definition, fault)) throw fault;
    if (!fault && entry.access.published) this.#passedOver.delete(qualifiedName(entry.definition));
    return !fault;
  }

  /** Waiting to publish a new table would hold up all the others. */
  async #unlocked(entries: readonly Entry[]): Promise<Entry[]> {
    const missing = entries.filter((entry) => !entry.access.published).map((entry) => entry.definition);
    const oids = missing.map(({ oid }) => oid);
    const held = await lockedAmong(this.#session.query, oids);
    const later = missing.filter((table) => held.has(table.oid) && this.#passOver(table, lockFault(table)));
    this.locked = new Set(later.map(({ oid }) => oid));
    return entries.filter((entry) => !this.locked.has(entry.definition.oid));
  }

  /** Warns of a table that the sink can do without for now. Returns false for any other. */
  #passOver(table: TableName, fault: TailraceError): boolean {
    const name = qualifiedName(table);
    if (this.#captured?.has(name)) return false;
    const isKnown = this.#passedOver.has(name);
    if (!this.#captured && !this.#options.lenient) {
      if (this.resumes && !this.#context.selection.spellsOut(table)) this.#excused.set(name, fault);
      else if (!isKnown) return false;
    }
    if (!isKnown) this.#context.log.warn({ table: name }, `Not captured. ${explain(fault)}`);
    this.#passedOver.add(name);
    return true;
  }

  #change(sql: string): Promise<void> {
    return changePublication(this.#session.query, sql);
  }
}

function lockFault(table: TableName): TailraceError {
  return new TailraceError(
    'unavailable',
    `${qualifiedName(table)} cannot be published while another session locks it.`,
  );
}

function ambiguousNames(definitions: readonly Definition[]): TailraceError {
  const twice = definitions.map(qualifiedName).find((name, index, names) => names.indexOf(name) !== index);
  return new TailraceError('config', `Two tables are both called ${twice}, because of a dot in a name.`, {
    remedy: 'Rename one of them.',
  });
}
