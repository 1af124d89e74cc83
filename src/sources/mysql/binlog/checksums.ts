import { crc32 } from '@node-rs/crc32';

/** The CRC-32 of any bytes that end in their own. */
const RESIDUE = 0x2144df1c;
/** These bytes take a CRC-32 from the residue back to its starting state. */
const BRIDGE = [0x00, 0x80, 0xfd, 0xfb, 0xab];

/**
 * Verifies the checksums of neighbouring events with one native call, which costs more than a small event's bytes do.
 * The packet header between two events has been read by then, so it is overwritten with the bridge, and the whole run
 * has the residue if each event has.
 */
export class Checksums {
  #bytes: Buffer | undefined;
  #start: number = 0;
  #end: number = 0;
  #areRight: boolean = true;

  /** `end` is past the event's checksum. */
  add(bytes: Buffer, start: number, end: number): void {
    if (bytes === this.#bytes && start === this.#end + BRIDGE.length) {
      for (let at = 0; at < BRIDGE.length; at++) bytes[this.#end + at] = BRIDGE[at]!;
    } else {
      this.areRight();
      this.#bytes = bytes;
      this.#start = start;
    }
    this.#end = end;
  }

  /** Of all events so far. */
  areRight(): boolean {
    const bytes = this.#bytes;
    if (bytes)
      this.#areRight &&=
        crc32(new Uint8Array(bytes.buffer, bytes.byteOffset + this.#start, this.#end - this.#start)) === RESIDUE;
    this.#bytes = undefined;
    return this.#areRight;
  }
}
