/** Column `n` stands between literals `n` and `n + 1`. */
export interface TemplateParts {
  readonly literals: readonly string[];
  readonly columns: readonly string[];
}

/** Matches all of a template's keys, for SCAN and for an ACL. */
export function globOf(literals: readonly string[]): string {
  return literals.map((literal) => literal.replaceAll(/[*?[\]\\]/g, '\\$&')).join('*');
}

/** Splits `user:{{{id}}}:cart` and the like. Gives nothing if a brace is neither doubled nor around a name. */
export function parseTemplate(text: string): TemplateParts | undefined {
  const literals = [''];
  const columns: string[] = [];
  for (const [token, column] of text.matchAll(/\{\{|\}\}|\{([^{}]+)\}|./gs)) {
    if (token === '{' || token === '}') return undefined;
    if (column === undefined) {
      literals[columns.length] += token.charAt(0);
    } else {
      columns.push(column.trim());
      literals.push('');
    }
  }
  return { literals, columns };
}
