/** What an import has to say, besides the config. */
export class Report {
  readonly refusals: string[] = [];
  readonly notes: string[] = [];
  /** The environment variables that the config reads, each with what it must hold. */
  readonly variables: Map<string, string> = new Map();

  variable(name: string, holds: string): string {
    this.variables.set(name, holds);
    return `\${${name}}`;
  }
}

/** Java's syntax that JavaScript lacks, or would read another way. */
const JAVA_ONLY = /\\[AZzQEpPGhHRX]|\(\?[a-z>-]|[*+?}]\+|&&/;
/** What a config provider would fill in, as in `${file:path:key}`. */
const PROVIDED = /\$\{[\w.-]+:/;

/** A hash's salt is part of its property's name. */
export function withoutSalt(name: string): string {
  return name.replace(/(?<=\.salt\.).*/is, '…');
}

/** Hands out properties, and remembers which ones nobody has asked for. An empty one counts as unset. */
export class Properties {
  readonly report: Report;
  readonly #all: ReadonlyMap<string, string>;
  readonly #prefix: string;
  readonly #taken: Set<string>;

  constructor(all: ReadonlyMap<string, string>, report: Report, prefix = '', taken = new Set<string>()) {
    this.report = report;
    this.#all = all;
    this.#prefix = prefix;
    this.#taken = taken;
  }

  under(prefix: string): Properties {
    return new Properties(this.#all, this.report, `${this.#prefix}${prefix}.`, this.#taken);
  }

  /** The names that are left. */
  rest(): string[] {
    const names = [...this.#all.keys()].filter((name) => name.startsWith(this.#prefix) && !this.#taken.has(name));
    return names.map((name) => name.slice(this.#prefix.length));
  }

  /** As it is written, even if empty. */
  raw(name: string): string | undefined {
    this.#taken.add(this.#prefix + name);
    return this.#all.get(this.#prefix + name);
  }

  /** What a config provider would fill in becomes a variable. */
  text(name: string): string | undefined {
    const value = this.raw(name);
    if (!value || !PROVIDED.test(value)) return value || undefined;
    const own = /^\$\{env:(\w+)\}$/.exec(value)?.[1];
    const whole = this.#prefix + name;
    return this.report.variable(own ?? whole.toUpperCase().replaceAll(/\W/g, '_'), whole);
  }

  /** For a value that is taken apart or translated, which a variable cannot be. */
  literal(name: string): string | undefined {
    const value = this.raw(name);
    if (!value || !PROVIDED.test(value)) return value;
    return this.refuse(name, 'comes from a config provider: write its value in its place');
  }

  required(name: string): string {
    return this.text(name) ?? this.refuse(name, 'is missing') ?? '';
  }

  flag(name: string): boolean | undefined {
    const value = this.choice(name, ['true', 'false']);
    return value && value === 'true';
  }

  integer(name: string): number | undefined {
    const value = this.literal(name);
    if (!value) return undefined;
    return /^-?\d{1,15}$/.test(value) ? Number(value) : this.refuse(name, 'is not a whole number');
  }

  choice<const Choice extends string>(name: string, supported: readonly Choice[]): Choice | undefined {
    const value = this.literal(name)?.toLowerCase();
    if (!value) return undefined;
    return (
      supported.find((choice) => choice === value) ?? this.refuse(name, `is supported only as ${supported.join(', ')}`)
    );
  }

  list(name: string): string[] | undefined {
    const items = this.literal(name)
      ?.split(/(?<!\\),/)
      .map((item) => item.trim().replaceAll('\\,', ','))
      .filter(Boolean);
    return items?.length ? items : undefined;
  }

  regexes(name: string): string[] | undefined {
    return this.list(name)?.map((pattern) => this.checked(name, pattern));
  }

  regex(name: string): string | undefined {
    const pattern = this.literal(name);
    return pattern ? this.checked(name, pattern) : undefined;
  }

  checked(name: string, pattern: string): string {
    try {
      if (!JAVA_ONLY.test(pattern.replaceAll(/\\[^a-z]/gi, '_')) && new RegExp(pattern)) return pattern;
    } catch {
      // It is refused below.
    }
    return this.refuse(name, `has a regular expression that JavaScript would not read as Java does: ${pattern}`) ?? '';
  }

  /** A regular expression's replacement, in JavaScript's syntax. */
  replacement(name: string): string | undefined {
    return (this.literal(name) || undefined)?.replaceAll(
      /\\(.)|\$\{(\w+)\}|\$0/g,
      (_, escaped?: string, group?: string) => (escaped ? escaped.replace('$', '$$$$') : group ? `$<${group}>` : '$&'),
    );
  }

  refuse(name: string, problem: string): undefined {
    this.#taken.add(this.#prefix + name);
    this.report.refusals.push(`${withoutSalt(this.#prefix + name)} ${problem}`);
    return undefined;
  }
}
