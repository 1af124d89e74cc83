/** A larger buffer is not kept alive for the sake of its view. */
const REMEMBERED_SIZE = 4 << 20;

let viewed: Buffer | undefined;
let lastView: DataView;

/** For reading cells a word at a time. Rows that follow one another share a buffer, so one view serves many. */
export function viewOf(bytes: Buffer): DataView {
  if (bytes === viewed) return lastView;
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  if (bytes.buffer.byteLength <= REMEMBERED_SIZE) [viewed, lastView] = [bytes, view];
  return view;
}

/** Whether `viewOf` would cost nothing. */
export function hasView(bytes: Buffer): boolean {
  return bytes === viewed;
}
