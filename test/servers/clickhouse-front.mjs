// As much of ClickHouse's HTTP interface as Tailrace uses, in front of the engine in chdb. Usage: node FILE PORT FOLDER
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { Session } from 'chdb';

const [port, folder] = process.argv.slice(2);
const session = new Session(folder);
const NOT_SETTINGS = new Set(['query', 'wait_end_of_query']);
let applied = [];

/** The session is shared, so one request's settings are undone for the next. */
function applySettings(parameters) {
  const settings = [...parameters].filter(([name]) => !NOT_SETTINGS.has(name));
  if (String(settings) === String(applied)) return;
  for (const [name] of applied.splice(0)) session.query(`SET ${name} = DEFAULT`);
  for (const [name, value] of (applied = settings)) session.query(`SET ${name} = '${value}'`);
}

async function answer(request, response) {
  try {
    const { searchParams } = new URL(request.url, 'http://localhost');
    const sql = [searchParams.get('query') ?? [], (await buffer(request)).toString()].flat().join('\n');
    applySettings(searchParams);
    const format = /^\s*INSERT/i.test(sql) ? undefined : /\bFORMAT (\w+)\s*$/i.exec(sql)?.[1];
    response.end(sql ? session.query(sql, format ?? 'TabSeparated') : 'Ok.\n');
  } catch (error) {
    response.writeHead(500).end(error.message.replace(/^Query failed: /, ''));
  }
}

createServer((request, response) => void answer(request, response)).listen(Number(port), '127.0.0.1');
