/** A member's name and its colon, in the form that is quickest to compare. */
export class Label {
  readonly bytes: Buffer;
  readonly length: number;
  /** Four bytes to each. The last one ends with the label, so may overlap the one before it. */
  readonly words: Int32Array;

  constructor(name: string) {
    const bytes = (this.bytes = Buffer.from(`${JSON.stringify(name)}:`));
    const length = (this.length = bytes.length);
    // An empty name has three bytes, and is found the slow way.
    const count = length < 4 ? 0 : Math.ceil(length / 4);
    this.words = Int32Array.from({ length: count }, (_, word) => bytes.readInt32LE(Math.min(4 * word, length - 4)));
  }
}
