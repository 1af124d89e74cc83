import type { Selection } from '../../change/selection.ts';
import type { Query } from '../../clients/postgres-session.ts';
import { resolveTypes } from './column-types.ts';
import { isExcluded, type Attribute, type Definition } from './definition.ts';
import type { Relation } from './relation.ts';

/** The definition, if it describes the relation; or its earlier self, if columns have only been added since. */
export function matchDefinition(relation: Relation, definition: Definition): Definition | undefined {
  if (relation.oid !== definition.oid || relation.identity !== definition.identity) return undefined;
  const logged = definition.columns.filter((column) => column.logged);
  const agrees = relation.columns.every(({ name, typeOid, typmod, inIdentity }, index) => {
    const column = logged[index];
    if (column?.name !== name || column.typeOid !== typeOid || column.typmod !== typmod) return false;
    return 'fn'.includes(relation.identity) || inIdentity === definition.key.includes(column.number);
  });
  const firstLater = logged[relation.columns.length];
  if (!agrees || !firstLater) return agrees ? definition : undefined;
  if (definition.key.some((number) => number >= firstLater.number)) return undefined;
  const columns = definition.columns.filter((column) => column.number < firstLater.number);
  return { ...definition, columns, width: columns.at(-1)?.number ?? 0 };
}

/** The definition with the partition that the log shows. If `live` lacks that too, it will soon count as dropped. */
export function withLeaf({ leaf }: Relation, definition: Definition, live: Definition | undefined): Definition {
  if (!leaf || definition.leaves.some(({ oid }) => oid === leaf.oid)) return definition;
  const { oid, schema, name, identity } = leaf;
  const unseen = { oid, schema, name, identity, storage: oid, attachment: '', readable: false };
  return { ...definition, leaves: [...definition.leaves, live?.leaves.find((one) => one.oid === oid) ?? unseen] };
}

/** Describes a layout that came and went unseen. Columns are known by name only, and a rename is never guessed. */
export async function guessDefinition(
  relation: Relation,
  candidates: readonly Definition[],
  selection: Selection,
  query: Query,
): Promise<Definition> {
  const base = candidates[0]!;
  const known = candidates.flatMap((definition) => definition.columns).filter((column) => column.logged);
  const resolve = await resolveTypes(query, relation.columns);
  const missingFrom = (definition: Definition): Attribute[] =>
    definition.columns.filter(
      (column) =>
        isExcluded(definition, column, selection) && !relation.columns.some(({ name }) => name === column.name),
    );
  const missingExcluded = missingFrom(base);
  const anyIsMissing = candidates.flatMap(missingFrom).length > 0;
  const taken = new Set<number>();
  const columns = relation.columns.map(({ name, typeOid, typmod }, index): Attribute => {
    const namesake = known.find((column) => column.name === name && !taken.has(column.number));
    if (namesake) taken.add(namesake.number);
    const stranger = { number: -1 - index, name, nullable: true, default: null, generated: '', logged: true };
    const withheld = anyIsMissing && (relation.identity === 'f' || !relation.columns[index]!.inIdentity);
    // An unknown name may be the excluded column's.
    const excludedAs =
      namesake?.excludedAs ?? (base.columns.includes(namesake!) ? undefined : missingExcluded[0]?.name);
    return {
      ...(namesake ?? { ...stranger, filledIn: false, version: '', withheld }),
      ...resolve({ typeOid, typmod }),
      typeOid,
      typmod,
      excludedAs,
    };
  });
  const flagged = columns.filter((_, index) => relation.columns[index]!.inIdentity).map((column) => column.number);
  const keepsKey =
    base.key.every((number) => flagged.includes(number)) &&
    (relation.identity === 'f' || flagged.length === base.key.length);
  const key = keepsKey ? base.key : relation.identity === 'f' ? [] : flagged;
  // They are remembered by number, for when the catalog shows them under yet another name.
  const remembered = missingExcluded.map((column) => ({ ...column, logged: false }));
  return { ...base, identity: relation.identity, columns: [...columns, ...remembered], key };
}
