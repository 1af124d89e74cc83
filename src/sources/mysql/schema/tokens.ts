import type { TableName } from '../../../change/table.ts';

const ANSI_QUOTES = 1 << 2;
const NO_BACKSLASH_ESCAPES = 1 << 20;

export interface Token {
  /** A word or a sign in upper case. Empty for anything quoted, which is then never taken for a keyword. */
  readonly word: string;
  /** What it names, if it is a word or a quoted name. */
  readonly name: string | undefined;
}

/** Walks over a statement's tokens. Comments are left out, but for the code in a versioned one. */
export class Tokens {
  readonly #tokens: Token[] = [];
  readonly #source: Iterator<Token, undefined>;

  constructor(source: Iterable<Token>) {
    this.#source = source[Symbol.iterator]();
  }

  static of(sql: string, sqlMode: number = 0): Tokens {
    return new Tokens(tokenize(sql, sqlMode));
  }

  peek(ahead: number = 0): Token | undefined {
    while (this.#tokens.length <= ahead) {
      const token = this.#source.next().value;
      if (!token) return undefined;
      this.#tokens.push(token);
    }
    return this.#tokens[ahead];
  }

  next(): Token | undefined {
    this.peek();
    return this.#tokens.shift();
  }

  /** Takes the first of these phrases that comes next, and returns it. */
  take(...phrases: string[]): string | undefined {
    const phrase = phrases.find((each) => each.split(' ').every((word, ahead) => this.peek(ahead)?.word === word));
    if (phrase) this.#tokens.splice(0, phrase.split(' ').length);
    return phrase;
  }

  /** Takes any number of these phrases, and returns them. */
  takeAll(...phrases: string[]): string[] {
    const taken = [];
    for (let phrase; (phrase = this.take(...phrases));) taken.push(phrase);
    return taken;
  }

  /** Takes all up to and with this phrase, and says whether it came. */
  takeThrough(phrase: string): boolean {
    while (!this.take(phrase)) if (!this.next()) return false;
    return true;
  }

  name(): string {
    return this.next()?.name ?? '';
  }

  table(schema: string): TableName {
    const name = this.name();
    return this.take('.') ? { schema: name, name: this.name() } : { schema, name };
  }

  /** The rest, cut at commas outside brackets, up to a bracket that closes an earlier one. */
  list(): Tokens[] {
    const items: Token[][] = [[]];
    for (let token, depth = 0; (token = this.next()) && (token.word !== ')' || depth-- > 0);) {
      if (token.word === '(') depth++;
      if (token.word === ',' && depth === 0) items.push([]);
      else items.at(-1)!.push(token);
    }
    return items.map((item) => new Tokens(item));
  }

  /** The words that are left, without taking them. */
  words(): string {
    this.peek(Infinity);
    return this.#tokens.map((token) => token.word || '?').join(' ');
  }
}

function* tokenize(sql: string, sqlMode: number): Generator<Token, undefined> {
  const start = /\s+|#.*|--(?=\s).*|\/\*M?!\d*|\*\/|\/\*[^]*?\*\/|([\w$\x80-\uffff]+)|([^])/y;
  for (let match; (match = start.exec(sql));) {
    const [, word, sign] = match;
    if (word) yield { word: word.toUpperCase(), name: word };
    else if (sign === '`' || sign === '"' || sign === "'") {
      const isName = sign === '`' || (sign === '"' && (sqlMode & ANSI_QUOTES) !== 0);
      const escapes = !isName && !(sqlMode & NO_BACKSLASH_ESCAPES);
      let end = start.lastIndex;
      while (end < sql.length && (sql[end] !== sign || sql[end + 1] === sign)) {
        end += sql[end] === sign || (escapes && sql[end] === '\\') ? 2 : 1;
      }
      yield { word: '', name: isName ? sql.slice(start.lastIndex, end).replaceAll(sign + sign, sign) : undefined };
      start.lastIndex = end + 1;
    } else if (sign) yield { word: sign, name: undefined };
  }
}
