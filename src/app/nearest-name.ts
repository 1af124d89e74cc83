import * as z from 'zod';

/** The valid name that `given` may be a slip for. */
export function nearest(given: string, valid: readonly string[]): string | undefined {
  const [best] = valid
    .map((name) => ({ name, distance: editDistance(given.toLowerCase(), name.toLowerCase()) }))
    .sort((a, b) => a.distance - b.distance);
  return best && best.distance <= Math.max(2, given.length / 3) ? best.name : undefined;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, at) => at);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++)
      next.push(Math.min(next[j]! + 1, row[j + 1]! + 1, row[j]! + Number(a[i] !== b[j])));
    row = next;
  }
  return row.at(-1)!;
}

/** The keys that the object at `path` may have. */
export function keysAt(schema: z.core.$ZodType, value: unknown, path: readonly PropertyKey[]): string[] {
  const object = value as Record<PropertyKey, unknown>;
  if (schema instanceof z.ZodUnion) {
    const discriminator = schema instanceof z.ZodDiscriminatedUnion ? schema.def.discriminator : undefined;
    const fits = (option: z.core.$ZodType): boolean =>
      !discriminator || z.safeParse((option as z.ZodObject).shape[discriminator], object[discriminator]).success;
    return schema.options.filter(fits).flatMap((option) => keysAt(option, value, path));
  }
  if (schema instanceof z.ZodPipe) return keysAt(schema.in, value, path);
  if ('innerType' in schema._zod.def) return keysAt(schema._zod.def.innerType as z.core.$ZodType, value, path);

  const [step, ...rest] = path;
  if (step === undefined) return schema instanceof z.ZodObject ? Object.keys(schema.shape) : [];
  if (schema instanceof z.ZodArray) return keysAt(schema.element, object[step], rest);
  if (schema instanceof z.ZodRecord) return keysAt(schema.valueType, object[step], rest);
  const member =
    schema instanceof z.ZodObject ? (schema.shape[step as string] as z.core.$ZodType | undefined) : undefined;
  return member ? keysAt(member, object[step], rest) : [];
}
