/**
 * The types of Kafka's protocol (kafka.apache.org/protocol). Each is written once and serves both ways. In `flexible`
 * versions, lengths are varints and structures end in tagged fields.
 */
export interface Wire<T> {
  write(cursor: Cursor, value: T): void;
  read(cursor: Cursor): T;
}

export type Value<W> = W extends Wire<infer T> ? T : never;

export class Cursor {
  bytes: Buffer;
  at = 0;
  flexible = false;

  constructor(bytes: Buffer = Buffer.allocUnsafe(1024)) {
    this.bytes = bytes;
  }

  /** Moves past `size` bytes that are to be written, and returns where they start. It may replace `bytes`. */
  extend(size: number): number {
    if (this.at + size > this.bytes.length) {
      const larger = Buffer.allocUnsafe(Math.max(2 * this.bytes.length, this.at + size + 64));
      this.bytes.copy(larger, 0, 0, this.at);
      this.bytes = larger;
    }
    return (this.at += size) - size;
  }

  /** Moves past `size` bytes that are to be read, and returns where they start. */
  skip(size: number): number {
    if (size < 0 || this.at + size > this.bytes.length) throw new RangeError('It ends too soon.');
    return (this.at += size) - size;
  }
}

function fixed(size: number, put: (bytes: Buffer, value: number, at: number) => void, get: Getter): Wire<number> {
  return {
    write(cursor, value) {
      const at = cursor.extend(size);
      put(cursor.bytes, value, at);
    },
    read: (cursor) => get(cursor.bytes, cursor.skip(size)),
  };
}

type Getter = (bytes: Buffer, at: number) => number;

/** Offsets, times and producer ids all stay far below 2^53. */
export function readInt64(source: Buffer, at: number): number {
  return source.readInt32BE(at) * 2 ** 32 + source.readUInt32BE(at + 4);
}

export function writeInt64(target: Buffer, value: number, at: number): void {
  target.writeInt32BE(Math.floor(value / 2 ** 32), at);
  target.writeUInt32BE(value >>> 0, at + 4);
}

const integer = (size: number): Wire<number> =>
  fixed(
    size,
    (target, value, at) => target.writeIntBE(value, at, size),
    (source, at) => source.readIntBE(at, size),
  );

export const int8 = integer(1);
export const int16 = integer(2);
export const int32 = integer(4);
export const int64 = fixed(8, writeInt64, readInt64);

export const boolean: Wire<boolean> = {
  write: (cursor, value) => int8.write(cursor, Number(value)),
  read: (cursor) => int8.read(cursor) !== 0,
};

export const uuid: Wire<string> = {
  write(cursor, value) {
    const at = cursor.extend(16);
    cursor.bytes.fill(0, at, at + 16).write(value, at, 16, 'base64url');
  },
  read: (cursor) => cursor.bytes.toString('base64url', cursor.skip(16), cursor.at),
};

const unsignedVarint: Wire<number> = {
  write(cursor, value) {
    for (; value > 127; value >>>= 7) int8.write(cursor, (value & 127) - 128);
    int8.write(cursor, value);
  },
  read(cursor) {
    const byte = int8.read(cursor);
    return byte < 0 ? (byte & 127) + 128 * unsignedVarint.read(cursor) : byte;
  },
};

/** -1 stands for null. */
function length(classic: Wire<number>): Wire<number> {
  return {
    write: (cursor, value) =>
      cursor.flexible ? unsignedVarint.write(cursor, value + 1) : classic.write(cursor, value),
    read: (cursor) => (cursor.flexible ? unsignedVarint.read(cursor) - 1 : classic.read(cursor)),
  };
}

const shortLength = length(int16);
const longLength = length(int32);

export const nullableString: Wire<string | null> = {
  write(cursor, value) {
    if (value === null) return shortLength.write(cursor, -1);
    const size = Buffer.byteLength(value);
    shortLength.write(cursor, size);
    const at = cursor.extend(size);
    cursor.bytes.write(value, at);
  },
  read(cursor) {
    const size = shortLength.read(cursor);
    return size < 0 ? null : cursor.bytes.toString('utf8', cursor.skip(size), cursor.at);
  },
};

/** Null is read as empty, here and in `bytes` and `array`. */
export const string: Wire<string> = { ...nullableString, read: (cursor) => nullableString.read(cursor) ?? '' };

export const bytes: Wire<Buffer> = {
  write(cursor, value) {
    longLength.write(cursor, value.length);
    const at = cursor.extend(value.length);
    cursor.bytes.set(value, at);
  },
  read: (cursor) => cursor.bytes.subarray(cursor.skip(Math.max(0, longLength.read(cursor))), cursor.at),
};

export function nullableArray<T>(element: Wire<T>): Wire<readonly T[] | null> {
  return {
    write(cursor, values) {
      longLength.write(cursor, values?.length ?? -1);
      for (const value of values ?? []) element.write(cursor, value);
    },
    read(cursor) {
      const values: T[] = [];
      for (let left = longLength.read(cursor); left > 0; left--) values.push(element.read(cursor));
      return values;
    },
  };
}

export const array = nullableArray as <T>(element: Wire<T>) => Wire<readonly T[]>;

/** We send none, and need none. */
export const taggedFields: Wire<void> = {
  write(cursor) {
    if (cursor.flexible) unsignedVarint.write(cursor, 0);
  },
  read(cursor) {
    for (let left = cursor.flexible ? unsignedVarint.read(cursor) : 0; left > 0; left--) {
      unsignedVarint.read(cursor);
      cursor.skip(unsignedVarint.read(cursor));
    }
  },
};

export type Fields = Record<string, Wire<unknown>>;
export type Struct<F extends Fields> = { readonly [Name in keyof F]: Value<F[Name]> };

export function struct<F extends Fields>(fields: F): Wire<Struct<F>> {
  const entries = Object.entries(fields);
  return {
    write(cursor, value) {
      for (const [name, field] of entries) field.write(cursor, value[name]);
      taggedFields.write(cursor);
    },
    read(cursor) {
      const value: Record<string, unknown> = {};
      for (const [name, field] of entries) value[name] = field.read(cursor);
      taggedFields.read(cursor);
      return value as Struct<F>;
    },
  };
}

export function encode<T>(wire: Wire<T>, value: T): Buffer {
  const cursor = new Cursor();
  wire.write(cursor, value);
  return cursor.bytes.subarray(0, cursor.at);
}
