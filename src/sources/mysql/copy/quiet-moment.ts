import type { TableName } from '../../../change/table.ts';
import { select, type Connection } from '../../../clients/mysql.ts';
import { Dump } from '../binlog/dump.ts';
import { EventType } from '../binlog/event.ts';
import type { Group } from '../binlog/group.ts';
import { readTableMap } from '../binlog/table-map.ts';
import { parseGtidSet, parseOwned, type Gtid, type GtidSet } from '../gtids.ts';
import type { Server } from '../server.ts';

export const BEGIN = 'START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY';
/** In one message, so that little can commit in between. A GTID is owned from before its commit until it is executed. */
const BRACKETED = `SELECT @@global.gtid_executed AS gtids; ${BEGIN};
  SELECT @@global.gtid_owned AS gtids; SELECT @@global.gtid_executed AS gtids`;
const TRYING_MILLISECONDS = 3000;
/** The server may first have to search a whole file, and a GTID that a session set by hand may never be logged. */
const LOGGING_MILLISECONDS = 30_000;

/**
 * MySQL does not say which of the transactions that commit as a snapshot begins are in it. So this begins snapshots
 * until the binlog shows that none of those wrote to the table, and returns the ones before. Absent if it gives up.
 */
export async function beginQuietly(
  connection: Connection,
  server: Server,
  table: TableName,
): Promise<GtidSet | undefined> {
  let { surely, perhaps } = await begin(connection);
  if (surely.contains(perhaps)) return surely;

  const read = parseGtidSet('mysql', surely.toString());
  const writers: Gtid[] = [];
  const dump = await Dump.open(server, read);
  try {
    for (let lastTry; ; { surely, perhaps } = await begin(connection)) {
      for (const deadline = performance.now() + LOGGING_MILLISECONDS; !read.contains(perhaps);) {
        if (performance.now() > deadline) return undefined;
        const group = dump.next();
        if (group) {
          read.add(group.gtid);
          if (mayWrite(group, table)) writers.push(group.gtid);
          group.spool.discard();
        } else await dump.wait();
      }
      if (writers.every((gtid) => surely.has(gtid) || !perhaps.has(gtid))) return surely;
      while (writers[0] && surely.has(writers[0])) writers.shift();
      lastTry ??= performance.now() + TRYING_MILLISECONDS;
      if (performance.now() > lastTry) return undefined;
    }
  } finally {
    dump.close();
  }
}

/** Begins a snapshot, which shows all of one set, and nothing outside the other. */
async function begin(connection: Connection): Promise<{ surely: GtidSet; perhaps: GtidSet }> {
  const [before, , owned, after] = (await select<[{ gtids: string }?]>(connection, BRACKETED)).map(
    (rows) => rows[0]?.gtids ?? '',
  );
  const perhaps = parseGtidSet('mysql', after!);
  for (const gtid of parseOwned(owned!)) perhaps.add(gtid);
  return { surely: parseGtidSet('mysql', before!), perhaps };
}

/** Statements need no look: a truncate may be sent twice, and any other that matters makes the copy start over. */
function mayWrite(group: Group, { schema, name }: TableName): boolean {
  // Its rows were logged earlier.
  if (group.outcome === 'commit prepared') return true;
  for (const event of group.spool.events()) {
    const map = event.type === EventType.tableMap && readTableMap(event, 'mysql');
    if (map && `${map.schema}.${map.name}`.toLowerCase() === `${schema}.${name}`.toLowerCase()) return true;
  }
  return false;
}
