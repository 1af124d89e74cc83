import { qualifiedName, type TableName } from '../../change/table.ts';
import type { Doubt, Lineage, Read } from '../../change/view-exclusion.ts';
import { qualified } from '../../clients/mysql.ts';
import { Tokens } from './schema/tokens.ts';
import type { Server } from './server.ts';
import { readViewText } from './view-text.ts';

export interface MysqlLineage extends Lineage {
  /** The views within it and the routines that it calls, which can change while its own text stays the same. */
  readonly parts: readonly Part[];
}

export interface Part extends TableName {
  readonly kind: keyof typeof TEXTS;
}

const TEXTS = {
  view: 'SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?',
  routine: `SELECT ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = ? AND ROUTINE_NAME = ?
    ORDER BY ROUTINE_TYPE = 'FUNCTION' DESC`,
};

const COLUMNS = `
  SELECT COLUMN_NAME AS name, COLUMN_KEY AS role FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?`;

const ROUTINES = `
  SELECT ROUTINE_SCHEMA AS \`schema\`, ROUTINE_NAME AS name FROM information_schema.ROUTINES
  WHERE ROUTINE_SCHEMA IN (?) AND ROUTINE_NAME IN (?) ORDER BY 1, 2`;

/** A routine gets at a table's values only by one of these. */
const READING_WORDS = ['SELECT', 'TABLE', 'UPDATE', 'DELETE', 'CALL'];

/** A view's is empty for a user who lacks SHOW VIEW. */
export function textOf(server: Server, { kind, schema, name }: Part): Promise<string | undefined> {
  return server.value(TEXTS[kind], [schema, name]);
}

/** Follows a view through the views and the functions that it uses. */
export async function traceView(server: Server, view: TableName): Promise<MysqlLineage> {
  const reads: Read[] = [];
  const unknown: Doubt[] = [];
  const found = new Map<string, Part>();
  const add = (kind: Part['kind'], { schema, name }: TableName): unknown =>
    found.set(kind + qualified({ schema, name }), { kind, schema, name });
  const hidden = async (cause: string, table: TableName): Promise<unknown> =>
    unknown.push({
      cause,
      remedy: `Run: GRANT SELECT, SHOW VIEW ON ${qualified(table)} TO ${await server.account()};`,
    });

  async function followView(part: Part, text: string | undefined): Promise<void> {
    if (!text) await hidden(`has a definition that the user may not see (${qualifiedName(part)})`, part);
    const { tables, bareNames, calls } = readViewText(text ?? '', part.schema);
    for (const call of calls) add('routine', call);
    for (const table of tables) {
      const listed = await server.select<{ name: string; role: string }>(COLUMNS, [table.schema, table.name]);
      if (listed.length === 0) {
        await hidden(`reads ${qualifiedName(table)}, which the user may not see`, table);
        continue;
      }
      if ((await textOf(server, { ...table, kind: 'view' })) !== undefined) add('view', table);
      // The catalog lists only the columns that the user may read, and the view's definer may read more.
      const names = new Set([...listed.map(({ name }) => name), ...table.columns]);
      const used = new Set([...table.columns, ...bareNames].map((name) => name.toLowerCase()));
      const columns = Array.from(names, (name) => ({
        name,
        inKey: listed.some((column) => column.name === name && column.role === 'PRI'),
        isRead: used.has(name.toLowerCase()),
      }));
      reads.push({ ...table, columns });
    }
  }

  async function followRoutine(part: Part, text: string | undefined): Promise<void> {
    const tokens = Tokens.of(text ?? '');
    const names = new Set([part.schema]);
    let readsTables = false;
    for (let token; (token = tokens.next());) {
      readsTables ||= READING_WORDS.includes(token.word);
      if (token.name !== undefined) names.add(token.name);
    }
    if (!text || readsTables) {
      const cause = `calls ${qualifiedName(part)}, ${text ? 'which runs queries' : 'whose body the user may not see'}`;
      const grant = text ? '' : ' If it reads no table, grant SHOW_ROUTINE (MariaDB: SELECT on mysql.proc) instead.';
      unknown.push({ cause, remedy: `Write it into the view.${grant}` });
    }
    for (const routine of await server.select<TableName>(ROUTINES, [[...names], [...names]])) add('routine', routine);
  }

  add('view', view);
  // The loop also visits what is added meanwhile, and each once.
  for (const part of found.values()) {
    await (part.kind === 'view' ? followView : followRoutine)(part, await textOf(server, part));
  }
  return { reads, unknown, parts: [...found.values()].slice(1) };
}
