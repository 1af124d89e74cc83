import { hasCode, TailraceError } from '../../change/error.ts';
import { reshaper } from '../../change/reshape.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import type { Definition } from '../../clients/kafka/schema-history.ts';
import type { SchemaRegistry } from '../../clients/schema-registry.ts';
import { avroDecoder, schemaIdOf } from '../../formats/avro/decoder.ts';
import { changedColumns, keySchema, valueSchema, type SchemaIds } from '../../formats/avro/schema.ts';
import { avroSerializer } from '../../formats/avro/serializer.ts';
import { createDecoder, type Decoder } from '../../formats/messages/decoder.ts';
import { jsonFormat } from '../../formats/messages/json-format.ts';
import type { Format } from '../../formats/messages/message.ts';

/** JSON or Avro, as a claim needs it. */
export interface Encoding {
  /** Serves the layouts that `register` has been given. */
  readonly format: Format;
  register(table: Table, topic: string, previous: Table | undefined): Promise<SchemaIds | undefined>;
  /** Reads a topic's records of any age as a consumer would: by their columns' names. */
  decoder(table: Table, definitions: readonly Definition[]): Decoder;
}

export function jsonEncoding(prefix: string): Encoding {
  return {
    format: jsonFormat(prefix),
    register: async () => undefined,
    decoder: (table) => createDecoder(table, { lenient: true }),
  };
}

export function avroEncoding(prefix: string, registry: SchemaRegistry): Encoding {
  const ids = new WeakMap<Table, SchemaIds>();
  return {
    format: (table) => avroSerializer(prefix, table, ids.get(table)!),
    async register(table, topic, previous) {
      try {
        const value = await registry.register(`${topic}-value`, valueSchema(table, topic));
        const key = table.key.length > 0 ? await registry.register(`${topic}-key`, keySchema(table, topic)) : undefined;
        ids.set(table, { key, value });
        return ids.get(table);
      } catch (error) {
        if (!hasCode(error, 'rejected')) throw error;
        const changed = previous ? changedColumns(previous, table) : [];
        const cause = changed.length > 0 ? `, because of column ${changed.join(', ')}` : '';
        throw new TailraceError(
          'setup',
          `The registry refuses the new schema of ${qualifiedName(table)}${cause}. ${error.message}`,
          {
            remedy: `Once its consumers are ready for it, set the compatibility of ${topic}-value and ${topic}-key to NONE, and restart.`,
          },
        );
      }
    },
    decoder(table, definitions) {
      const current = avroDecoder(table, ids.get(table)!);
      const written = definitions.filter(({ avro }) => avro);
      const readers = new Map(
        written.map(({ table: old, avro }) => [
          avro!.value,
          { decoder: avroDecoder(old, avro!), reshape: reshaper(old, table, ['name']) },
        ]),
      );
      return {
        key: (bytes) => current.key(bytes),
        value(bytes) {
          const { decoder, reshape } = readers.get(schemaIdOf(bytes)!) ?? {};
          if (!decoder || !reshape) return current.value(bytes);
          const envelope = decoder.value(bytes);
          return { ...envelope, before: undefined, after: envelope.after && reshape(envelope.after) };
        },
      };
    },
  };
}
