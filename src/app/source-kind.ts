export type SourceKind = 'postgres' | 'mysql' | 'kafka';

/** Of a URL that the config has accepted. */
export function sourceKind(url: string): SourceKind {
  return /^postgres/i.test(url) ? 'postgres' : /^kafka/i.test(url) ? 'kafka' : 'mysql';
}
