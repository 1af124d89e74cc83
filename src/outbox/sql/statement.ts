export type Value = string | null;

/** SQL with gaps for values. Every value is text, which spares us each driver's own ideas about types. */
export class Statement {
  /** One more than there are values. */
  readonly parts: readonly string[];
  readonly values: readonly Value[];
  /** It runs for each event with the same text, and is worth preparing. */
  readonly frequent: boolean;

  constructor(parts: readonly string[], values: readonly Value[] = [], frequent = false) {
    this.frequent = frequent;
    this.parts = parts;
    this.values = values;
  }

  /** The text, with `mark(1)`, `mark(2)` and so on in its gaps. */
  text(mark: (position: number) => string): string {
    return this.parts.reduce((text, part, position) => text + mark(position) + part);
  }
}

/** A string is bound, a number is written out, and a statement is spliced in. */
export function sql(strings: readonly string[], ...gaps: readonly (Statement | Value | number)[]): Statement {
  const parts: string[] = [];
  const values: Value[] = [];
  let open = strings[0]!;
  const bind = (value: Value, next: string): void => {
    parts.push(open);
    values.push(value);
    open = next;
  };
  gaps.forEach((gap, at) => {
    if (gap instanceof Statement) {
      open += gap.parts[0]!;
      gap.values.forEach((value, index) => bind(value, gap.parts[index + 1]!));
    } else if (typeof gap === 'number') open += String(gap);
    else bind(gap, '');
    open += strings[at + 1]!;
  });
  parts.push(open);
  return new Statement(parts, values);
}

export function frequent({ parts, values }: Statement): Statement {
  return new Statement(parts, values, true);
}

/** Trusted text. */
export function raw(text: string): Statement {
  return new Statement([text]);
}

export function join(items: readonly (Statement | Value | number)[], separator = ', '): Statement {
  return sql(['', ...items.map((_, at) => (at === items.length - 1 ? '' : separator))], ...items);
}

/** Every selected value is text or NULL, and is named by one lower-case word, which no ORM's plugin renames. */
export type Run = <Row = Record<string, Value>>(statement: Statement) => Promise<Row[]>;
