import { ByteWriter } from '../byte-writer.ts';

/** Keeps a number's digits until it changes, since times and positions are written several times over. */
export class Numeral {
  readonly #digits = new ByteWriter(24);
  #value: number | bigint | undefined;

  write(out: ByteWriter, value: number | bigint): void {
    out.append(this.#of(value));
  }

  /** Writes microseconds as milliseconds. */
  writeMillis(out: ByteWriter, micros: number): void {
    if (micros < 1000) out.integer(Math.floor(micros / 1000));
    else out.append(this.#of(micros), this.#digits.length - 3);
  }

  #of(value: number | bigint): ByteWriter {
    if (value !== this.#value) {
      this.#value = value;
      this.#digits.length = 0;
      this.#digits.integer(value);
    }
    return this.#digits;
  }
}
