import { DOT, isDigit, MINUS } from '../ascii.ts';
import { writeCanonicalFloat } from '../canonical-float.ts';
import { readFloat, readUnscaled } from '../read-number.ts';
import { writeBytes, writeLong } from './binary.ts';
import type { TypeCodec } from './codec.ts';

/** The most that `readIntBE` takes. */
const SMALL_BYTES = 6;

export function integerCodec(schema: 'int' | 'long'): TypeCodec {
  return {
    schema,
    write: (out, bytes, start, end) => writeLong(out, readUnscaled(bytes, start, end)),
    read: (input, out) => out.integer(schema === 'int' ? input.int() : input.long()),
  };
}

export function floatCodec(bits: 32 | 64): TypeCodec {
  return {
    schema: bits === 32 ? 'float' : 'double',
    write(out, bytes, start, end) {
      const value = readFloat(bytes, start, end);
      out.reserve(8);
      out.length = bits === 32 ? out.bytes.writeFloatLE(value, out.length) : out.bytes.writeDoubleLE(value, out.length);
    },
    read(input, out) {
      const at = input.skip(bits / 8);
      writeCanonicalFloat(out, bits === 32 ? input.bytes.readFloatLE(at) : input.bytes.readDoubleLE(at), bits);
    },
  };
}

/** Two's complement, with the most significant byte first. With `isPartial`, it leaves `NaN` to the union. */
export function decimalCodec(precision: number, scale: number, isPartial: boolean): TypeCodec {
  return {
    schema: { type: 'bytes', logicalType: 'decimal', precision, scale },
    isPartial,
    write(out, bytes, start, end) {
      if (!isDigit(bytes[end - 1]) || (scale > 0 && bytes[end - scale - 1] !== DOT)) return false;
      const value = readUnscaled(bytes, start, end);
      if (typeof value === 'bigint') {
        const size = ((value < 0n ? ~value : value).toString(2).length >> 3) + 1;
        const hex = BigInt.asUintN(8 * size, value).toString(16);
        return writeBytes(out, Buffer.from(hex.padStart(2 * size, '0'), 'hex'));
      }
      let size = 1;
      for (let limit = 128; value >= limit || value < -limit; limit *= 256) size++;
      writeLong(out, size);
      out.reserve(size);
      out.length = out.bytes.writeIntBE(value, out.length, size);
      return true;
    },
    read(input, out) {
      const start = input.skipBytes();
      const size = input.at - start;
      if (size === 0 || size > precision + 1) input.fail('a decimal');
      const value =
        size <= SMALL_BYTES
          ? input.bytes.readIntBE(start, size)
          : BigInt.asIntN(8 * size, BigInt(`0x${input.bytes.toString('hex', start, input.at)}`));
      const digits = String(value < 0 ? -value : value).padStart(scale + 1, '0');
      if (value < 0) out.byte(MINUS);
      out.ascii(scale === 0 ? digits : `${digits.slice(0, -scale)}.${digits.slice(-scale)}`);
    },
  };
}
