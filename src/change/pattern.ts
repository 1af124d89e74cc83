export type Matcher = (name: string) => boolean;

/** How many dotted parts a qualified name has. */
const PARTS = { table: 2, column: 3 };

/**
 * Tests qualified names against the config's patterns. A table is `name` or `schema.name`, a column is a table and
 * `.column`, and `*` stands for any text. `/…/` is a regular expression for the whole name. Letter case does not count.
 */
export function matcher(kind: keyof typeof PARTS, patterns: readonly string[], defaultSchema: string): Matcher {
  const expressions = patterns.map((pattern) => {
    // Whoever excludes `*.password` means every table's.
    const isQualified = pattern.split('.').length >= PARTS[kind] || (kind === 'column' && pattern.startsWith('*'));
    return expressionOf(isQualified || regularExpressionIn(pattern) ? pattern : `${defaultSchema}.${pattern}`);
  });
  return (name) => expressions.some((expression) => expression.test(name));
}

/** For the pattern as it is written, with no schema supplied. */
export function expressionOf(pattern: string): RegExp {
  const glob = pattern.replaceAll(/[^\w*]/g, '\\$&').replaceAll('*', '.*');
  return new RegExp(`^(?:${regularExpressionIn(pattern) ?? glob})$`, 'is');
}

export function regularExpressionIn(pattern: string): string | undefined {
  return /^\/(.+)\/$/s.exec(pattern)?.[1];
}

export function isExact(pattern: string): boolean {
  return !pattern.includes('*') && regularExpressionIn(pattern) === undefined;
}
