import type { CellWriter } from './slab.ts';

/** MariaDB logs these types as BINARY, and so without their trailing zero bytes. */
export const ADDRESS_TYPES: Readonly<Record<string, { size: number; write: CellWriter }>> = {
  uuid: address(16, uuidText),
  inet4: address(4, (bytes) => bytes.join('.')),
  inet6: address(16, inet6Text),
};

export function uuidText(bytes: Buffer): string {
  return bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

function address(size: number, print: (bytes: Buffer) => string): { size: number; write: CellWriter } {
  const padded = Buffer.alloc(size);
  return {
    size,
    write(out, bytes, start, end) {
      bytes.copy(padded.fill(0), 0, start, end);
      out.ascii(print(padded));
    },
  };
}

/** Unlike RFC 5952, the server shortens even a single zero group. */
function inet6Text(bytes: Buffer): string {
  const groups = Array.from({ length: 8 }, (_, group) => bytes.readUInt16BE(2 * group).toString(16));
  let gapStart = 0;
  let gapLength = 0;
  for (let group = 0, run = 0; group < 8; group++) {
    run = groups[group] === '0' ? run + 1 : 0;
    if (run > gapLength) [gapStart, gapLength] = [group + 1 - run, run];
  }
  if (gapLength === 0) return groups.join(':');
  if (gapStart === 0 && (gapLength === 6 || (gapLength === 5 && groups[5] === 'ffff'))) {
    return `::${gapLength === 5 ? 'ffff:' : ''}${bytes.subarray(12).join('.')}`;
  }
  return `${groups.slice(0, gapStart).join(':')}::${groups.slice(gapStart + gapLength).join(':')}`;
}
