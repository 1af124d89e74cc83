/** A larger buffer is not kept alive for the sake of its view. */
const REMEMBERED_SIZE = 4 << 20;
const WORTH_A_VIEW = 16;

const last: { bytes: Uint8Array; view: DataView } = { bytes: Buffer.alloc(0), view: new DataView(new ArrayBuffer(0)) };

/** For reading cells a word at a time. Rows that follow one another share a buffer, so one view serves many. */
export function viewOf(bytes: Uint8Array): DataView {
  return bytes === last.bytes ? last.view : newView(bytes);
}

/** The same, unless a new view would cost more than it saves on so few bytes. */
export function viewFor(bytes: Uint8Array, count: number): DataView | undefined {
  return bytes === last.bytes ? last.view : count < WORTH_A_VIEW ? undefined : newView(bytes);
}

function newView(bytes: Uint8Array): DataView {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  if (view.buffer.byteLength <= REMEMBERED_SIZE) [last.bytes, last.view] = [bytes, view];
  return view;
}
