import { isDeepStrictEqual } from 'node:util';
import type { Staleness } from '../../../change/source.ts';
import type { Table } from '../../../change/table.ts';
import type { Ancestor } from './cascades.ts';
import type { Definition, Identity } from './definition.ts';
import type { Alteration } from './statement.ts';

/** What is known of a captured table at the stream's position. It is saved with the checkpoint. */
export interface Memo {
  readonly v: 1;
  readonly definition: Definition;
  readonly identities: readonly Identity[];
  readonly ancestors: readonly Ancestor[];
  /** DDL has passed, and the catalog is yet to be read at a point where it is known to match the stream. */
  readonly unsettled?: Unsettled | undefined;
}

interface Unsettled {
  /** The GTID of the last statement. */
  readonly since: string;
  /** The columns that are accounted for, under their new names. Absent once a table map has given the layout. */
  readonly identities?: readonly Identity[] | undefined;
  readonly stale?: Staleness | undefined;
  readonly rewired?: boolean | undefined;
}

export function worse(one: Staleness | undefined, other: Staleness | undefined): Staleness | undefined {
  return one?.remedy === 'copy' ? one : (other ?? one);
}

export function identityOf(identities: readonly Identity[], name: string): Identity | undefined {
  return identities.find((identity) => identity.names[0]!.toLowerCase() === name.toLowerCase());
}

export function identitiesOf(memo: Memo): readonly Identity[] {
  return memo.unsettled?.identities ?? memo.identities;
}

/** A statement's drops and renames all refer to the columns as they were before it. */
export function followRenames(old: readonly Identity[], change: Alteration): Identity[] {
  const dropped = change.dropped.map((name) => identityOf(old, name));
  const renamed = new Map(change.renamed.map(([from, to]) => [identityOf(old, from), to]));
  return old
    .filter((identity) => !dropped.includes(identity))
    .map((one) => (renamed.has(one) ? { ...one, names: [...new Set([renamed.get(one)!, ...one.names])] } : one));
}

/** Notes a statement. */
export function altered(memo: Memo, change: Alteration, gtid: string): Memo {
  const identities = followRenames(identitiesOf(memo), change);
  for (const name of change.added) {
    if (!identityOf(identities, name)) identities.push({ id: `${name}@${gtid}`, names: [name] });
  }
  // A sink may pair columns by name, and must not be left with the old one's values.
  const isReused = change.added.some((name) => {
    const before = identityOf(memo.identities, name);
    return before && !identities.some(({ id }) => id === before.id);
  });
  const reuse: Staleness | undefined = isReused
    ? { reason: 'a column was dropped and added again', remedy: 'copy' }
    : undefined;
  const stale = worse(worse(memo.unsettled?.stale, change.stale), reuse);
  return { ...memo, unsettled: { since: gtid, identities, stale, rewired: memo.unsettled?.rewired || change.rewires } };
}

/** A column that no statement accounts for is a new one. */
export function identify(
  definition: Definition,
  memo: Memo | undefined,
): { identities: Identity[]; unknown: string[] } {
  const known = memo ? identitiesOf(memo) : [];
  const unknown: string[] = [];
  const identities = definition.columns.map(({ name }) => {
    const identity = identityOf(known, name);
    if (identity) return { ...identity, names: [...new Set([name, ...identity.names])] };
    unknown.push(name);
    let id = memo?.unsettled ? `${name}@${memo.unsettled.since}` : name;
    while (known.some((other) => other.id === id)) id += '+';
    return { id, names: [name] };
  });
  return { identities, unknown };
}

/** Why the rows that a sink got under the old layout will not do for the new one. */
export function stalenessOf(
  old: Table,
  now: Table,
  unknown: readonly string[],
  hidden: readonly Identity[],
): Staleness | undefined {
  const copy = (reason: string): Staleness => ({ reason, remedy: 'copy' });
  const keyIds = (table: Table): string[] => table.key.map((at) => table.columns[at]!.id);
  if (!isDeepStrictEqual(keyIds(old), keyIds(now))) return copy('its key changed');
  for (const { id, name, type } of now.columns) {
    const before = old.columns.find((column) => column.id === id)?.type;
    if (unknown.includes(name)) return copy(`column ${name} was added with a value`);
    if (hidden.some((identity) => identity.id === id)) return copy(`column ${name} is no longer excluded`);
    if (before && before.kind !== type.kind) return copy(`column ${name} changed its type`);
  }
  return undefined;
}
