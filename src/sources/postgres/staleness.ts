import { isDeepStrictEqual } from 'node:util';
import type { Selection } from '../../change/selection.ts';
import type { Staleness } from '../../change/source.ts';
import { cursorOver } from './block-ranges.ts';
import { isExcluded, type Attribute, type Definition, type Leaf } from './definition.ts';

const copy = (reason: string): Staleness => ({ reason, remedy: 'copy' });
const repair = (reason: string): Staleness => ({ reason, remedy: 'repair' });

/** Whether going from one definition to the next can have changed rows, of which the log then says nothing. */
export function stalenessOf(
  old: Definition,
  now: Definition,
  selection: Selection,
  cameEmpty: (leaf: Leaf) => boolean,
): Staleness | undefined {
  if (old.oid !== now.oid) return { ...copy('another table took its name'), missed: true };
  if (old.membership !== now.membership) return { ...copy('it was out of the publication for a time'), missed: true };
  if (!isDeepStrictEqual(old.key, now.key)) return copy('its key changed');

  const before = new Map(old.columns.map((column) => [column.number, column]));
  const added = now.columns.filter((column) => !before.has(column.number));
  const dropped = now.width - now.columns.length > old.width - old.columns.length;
  // The log knows columns by name alone, so it may have been speaking of the dropped one.
  if (dropped && added.length > 0) return copy('columns were both dropped and added');

  const storageBefore = new Map(old.leaves.map((leaf) => [leaf.oid, leaf.storage]));
  const rewritten = now.leaves.some((leaf) => (storageBefore.get(leaf.oid) ?? leaf.storage) !== leaf.storage);
  const captured = now.columns.filter((column) => !isExcluded(now, column, selection));
  for (const column of captured) {
    const earlier = before.get(column.number);
    const wasExcluded = earlier && isExcluded(old, earlier, selection);
    const reason = wasExcluded ? 'is no longer excluded' : columnChange(earlier, column, rewritten);
    if (reason) return copy(`column ${column.name} ${reason}`);
  }

  // A rewrite with USING, or for a volatile default, looks just like VACUUM FULL beside some harmless DDL.
  if (rewritten && captured.some((column) => column.version !== before.get(column.number)?.version)) {
    return repair('it was rewritten');
  }
  if (rewritten && now.partitioned) return repair('a partition was rewritten or truncated');
  const attachments = new Map(now.leaves.map((leaf) => [leaf.oid, leaf.attachment]));
  if (old.leaves.some((leaf) => attachments.get(leaf.oid) !== leaf.attachment)) {
    return repair('a partition was detached or dropped');
  }
  const attached = now.leaves.filter((leaf) => !storageBefore.has(leaf.oid) && !cameEmpty(leaf));
  // A table's first storage has its OID.
  if (attached.some((leaf) => leaf.storage !== leaf.oid)) return repair('a new partition was rewritten or truncated');
  if (attached.length > 0) return { ...copy('a partition was attached'), cursor: cursorOver(attached) };
  return undefined;
}

function columnChange(old: Attribute | undefined, now: Attribute, rewritten: boolean): string | undefined {
  if (!old) return now.filledIn || now.generated ? 'was added with a value' : undefined;
  const retyped = old.typeOid !== now.typeOid || old.typmod !== now.typmod;
  if (retyped && (rewritten || old.type.kind !== now.type.kind)) return 'changed its type';
  if (now.generated === 'v' && old.version !== now.version) return 'changed its expression';
  const reworded = Object.entries(old.wording).some(([oid, text]) => (now.wording[oid] ?? text) !== text);
  return reworded ? 'has a type whose labels or fields changed' : undefined;
}
