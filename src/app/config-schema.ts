import * as z from 'zod';
import { configSchema, fileSinks } from './config.ts';

const FROM_ENVIRONMENT = { type: 'string', pattern: '\\$\\{\\w+\\}' } as const;

/** The config file's JSON Schema, for editors. */
export function configJsonSchema(): object {
  const ofFiles = new Set<unknown>(fileSinks.map((sink) => sink.shape.type.value));
  const schema = z.toJSONSchema(configSchema, {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override({ jsonSchema }) {
      // A sink of the user's own code cannot be written in a file.
      if (jsonSchema.oneOf?.some((option) => ofFiles.has(typeOf(option)))) {
        jsonSchema.oneOf = jsonSchema.oneOf.filter((option) => typeOf(option) !== 'custom');
      }
      // Any text may come from ${NAME}, which is read before the checks.
      const { type, format, pattern } = jsonSchema;
      if (type !== 'string' || !(format ?? pattern)) return;
      delete jsonSchema.format;
      delete jsonSchema.pattern;
      jsonSchema.anyOf = [{ type, format, pattern }, FROM_ENVIRONMENT];
    },
  });
  // An outbox with a URL of its own needs no source.
  return { ...schema, required: ['name'] };
}

function typeOf({ properties }: z.core.JSONSchema.BaseSchema): unknown {
  return (properties?.type as { const?: unknown } | undefined)?.const;
}
