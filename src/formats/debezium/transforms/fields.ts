import { TailraceError } from '../../../change/error.ts';
import type { Datum } from '../../connect/datum.ts';
import type { Draft } from '../draft.ts';
import { whole } from '../java.ts';

/** The fields of a change event; undefined for a tombstone, a heartbeat or the like. */
export function envelopeOf({ value }: Draft): ReadonlyMap<string, Datum> | undefined {
  return value?.schema.name?.endsWith('.Envelope') ? value.fields : undefined;
}

export function requireField(parent: Datum | undefined, name: string, transform: string, { topic }: Draft): Datum {
  const field = parent?.fields?.get(name);
  if (field) return field;
  throw new TailraceError(
    'config',
    `The ${transform} transform needs the field ${name}, and a message for ${topic} lacks it.`,
    {
      remedy: 'Correct the name, or limit the transform to its own topics with `when`.',
    },
  );
}

/** Undefined if `regex` does not match the whole name. */
export function renamed(name: string, regex: string, replacement: string): string | undefined {
  const pattern = whole(regex, 's');
  return pattern.test(name) ? name.replace(pattern, replacement) : undefined;
}
