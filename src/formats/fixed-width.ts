// Buffer's own readers check their arguments, which costs several times what the read does. Past the end, these read zeros.

export function int32BE(bytes: Uint8Array, at: number): number {
  return (bytes[at]! << 24) | (bytes[at + 1]! << 16) | (bytes[at + 2]! << 8) | bytes[at + 3]!;
}

export function uint32BE(bytes: Uint8Array, at: number): number {
  return int32BE(bytes, at) >>> 0;
}

export function int32LE(bytes: Uint8Array, at: number): number {
  return bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
}

export function uint32LE(bytes: Uint8Array, at: number): number {
  return int32LE(bytes, at) >>> 0;
}
