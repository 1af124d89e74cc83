import type { Outcome } from './campaign.ts';

const EXAMPLES = 3;

const sum = (numbers: number[]): number => numbers.reduce((a, b) => a + b, 0);

/** The first few of each kind in each place. */
export function findingLines({ findings, folder }: Outcome): string[] {
  const groups = new Map<string, string[]>();
  for (const { kind, where, detail } of findings) {
    const title = `${kind} in ${where}`;
    if (!groups.get(title)?.push(detail)) groups.set(title, [detail]);
  }
  const lines = [...groups].flatMap(([title, details]) => [
    `${details.length} ${title}`,
    ...details.slice(0, EXAMPLES).map((detail) => `  ${detail}`),
  ]);
  return folder ? [...lines, `The log is in ${folder}.`] : lines;
}

/** Two Markdown tables: by scenario, and by fault. */
export function summary(outcomes: Outcome[]): string {
  const figures = (some: Outcome[]): number[] => [
    sum(some.flatMap(({ faults }) => Object.values(faults))),
    ...(['duringCopy', 'rounds', 'changes', 'rollbacks', 'ddl'] as const).map((name) =>
      sum(some.map(({ counts }) => counts[name])),
    ),
    sum(some.map(({ findings }) => findings.length)),
  ];
  const scenarios = [...new Set(outcomes.map(({ scenario }) => scenario))].sort();
  const faults = [...new Set(outcomes.flatMap((outcome) => Object.keys(outcome.faults)))].sort();
  return [
    table(
      ['Scenario', 'Faults', 'During a copy', 'Checks', 'Row changes', 'Rollbacks', 'DDL', 'Findings'],
      ...scenarios.map((name) => [`\`${name}\``, ...figures(outcomes.filter(({ scenario }) => scenario === name))]),
      ['All', ...figures(outcomes)],
    ),
    table(['Fault', 'Count'], ...faults.map((name) => [name, sum(outcomes.map((one) => one.faults[name] ?? 0))])),
  ].join('\n\n');
}

function table(head: string[], ...rows: (string | number)[][]): string {
  const lines = [head, head.map((_, at) => (at === 0 ? '---' : '--:')), ...rows];
  return lines.map((cells) => `| ${cells.map((cell) => cell.toLocaleString('en')).join(' | ')} |`).join('\n');
}
