import { TailraceError } from '../../../change/error.ts';
import { identifier } from '../../../clients/mysql.ts';
import { ByteWriter } from '../../../formats/byte-writer.ts';
import type { Server } from '../server.ts';
import type { CellWriter } from './slab.ts';
import { copyAscii, writeUtf8 } from './strings.ts';

export interface Charset {
  readonly name: string;
  /** The most bytes that one character takes. */
  readonly width: number;
  /** Writes text of this character set as UTF-8. */
  readonly write: CellWriter;
}

const UNKNOWN = Buffer.from('?');
const UNICODE: Readonly<Record<string, CellWriter>> = {
  utf8: writeUtf8,
  utf8mb3: writeUtf8,
  utf8mb4: writeUtf8,
  binary: writeUtf8,
  ucs2: decoding('utf-16be'),
  utf16: decoding('utf-16be'),
  utf16le: decoding('utf-16le'),
  utf32(out, bytes, start, end) {
    for (let at = start; at + 4 <= end; at += 4)
      out.text(String.fromCodePoint(Math.min(bytes.readUInt32BE(at), 0x10ffff)));
  },
};

/** Whether text of this character set always survives the trip to UTF-8 and back. */
export function isUnicode(name: string): boolean {
  return name in UNICODE;
}

export function decodeText(charset: Charset, bytes: Buffer): string {
  const out = new ByteWriter(bytes.length);
  charset.write(out, bytes, 0, bytes.length);
  return out.contents().toString();
}

/** The server's character sets. It supplies their tables itself, so the log is decoded as a query would be. */
export class Charsets {
  readonly #server: Server;
  readonly #byCollation: Map<number, Charset> = new Map();

  constructor(server: Server) {
    this.#server = server;
  }

  async ofCollation(id: number): Promise<Charset> {
    const charset = this.#byCollation.get(id) ?? (await this.#load(id));
    this.#byCollation.set(id, charset);
    return charset;
  }

  async #load(id: number): Promise<Charset> {
    // From 10.10, MariaDB has collations that serve several character sets, with an id for each.
    const { dialect, version } = await this.#server.facts();
    const view = dialect === 'mariadb' && version >= 101000 ? 'COLLATION_CHARACTER_SET_APPLICABILITY' : 'COLLATIONS';
    const [found] = await this.#server.select<{ name: string; width: string }>(
      `SELECT CHARACTER_SET_NAME AS name, MAXLEN AS width FROM information_schema.${view}
       JOIN information_schema.CHARACTER_SETS USING (CHARACTER_SET_NAME) WHERE ID = ${id}`,
    );
    if (!found) {
      throw new TailraceError('undecodable', `The binlog uses collation ${id}, which the server does not list.`);
    }
    const { name } = found;
    const width = Number(found.width);
    const known = [...this.#byCollation.values()].find((charset) => charset.name === name);
    return known ?? { name, width, write: UNICODE[name] ?? tableWriter(name, await this.#characters(name, width)) };
  }

  /** Every character of up to three bytes, as UTF-8. Only the EUC-JP sets have three, and those start with 0x8F. */
  async #characters(name: string, width: number): Promise<Map<number, Buffer>> {
    const nibbles = Array.from({ length: 16 }, (_, nibble) => `SELECT ${nibble} AS n`).join(' UNION ALL ');
    const pairs = 'FROM octets a, octets b WHERE a.n > 127';
    const rows = await this.#server.select<{ code: string; text: string | null }>(
      `WITH nibbles AS (${nibbles}), octets AS (SELECT 16 * a.n + b.n AS n FROM nibbles a, nibbles b),
       codes AS (SELECT n AS code FROM octets
         ${width > 1 ? `UNION ALL SELECT 256 * a.n + b.n ${pairs}` : ''}
         ${width === 3 ? `UNION ALL SELECT ${0x8f0000} + 256 * a.n + b.n ${pairs}` : ''})
       SELECT code, CONVERT(CHAR(code USING ${identifier(name)}) USING utf8mb4) AS text FROM codes`,
    );
    const isCharacter = (text: string | null): text is string => /^.$/su.test(text ?? '');
    return new Map(rows.flatMap(({ code, text }) => (isCharacter(text) ? [[Number(code), Buffer.from(text)]] : [])));
  }
}

function decoding(encoding: string): CellWriter {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  return (out, bytes, start, end) => {
    decoder ??= new TextDecoder(encoding, { ignoreBOM: true });
    out.text(decoder.decode(bytes.subarray(start, end)));
  };
}

function tableWriter(name: string, characters: Map<number, Buffer>): CellWriter {
  const keepsAscii = name !== 'swe7';
  const writeFourBytes = name === 'gb18030' ? decoding(name) : undefined;
  return (out, bytes, start, end) => {
    if (keepsAscii && copyAscii(out, bytes, start, end)) return;
    for (let at = start, length = 0; at < end; at += length) {
      let character: Buffer | undefined;
      for (length = 0; !character && length < 3 && at + length < end;) {
        character = characters.get(bytes.readUIntBE(at, ++length));
      }
      if (!character) length = writeFourBytes && at + 4 <= end ? 4 : 1;
      if (length === 4) writeFourBytes!(out, bytes, at, at + 4);
      else out.copy(character ?? UNKNOWN);
    }
  };
}
