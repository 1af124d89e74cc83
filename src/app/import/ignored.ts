/** Properties that change no message, by why they are not needed. `*` stands for any text. */
const IGNORED: Readonly<Record<string, string>> = {
  'they only tune Connect or the JVM connector': `
    tasks.max tasks.max.enforce config.action.reload errors.* max.batch.size max.queue.size max.queue.size.in.bytes
    poll.interval.ms query.fetch.size retriable.restart.connector.wait.ms status.update.interval.ms slot.max.retries
    slot.retry.delay.ms custom.metric.tags statistics.metrics.enabled notification.* openlineage.* connect.* binlog.buffer.size
    database.tcpKeepAlive database.connectTimeout database.socketTimeout database.query.timeout.ms database.protocol
    database.jdbc.driver database.server.id database.server.id.offset database.ssl.*.password schema.refresh.mode
    producer.override.* admin.override.* consumer.override.* exactly.once.support transaction.boundary*
    offsets.storage.topic offset.* lsn.flush.* flush.lsn.source use.nongraceful.disconnect executor.* guardrail.*
    streaming.delay.ms read.only connector.plugin.version *.converter.schemas.cache.size predicates.*`,
  'Connect too reads them only beside a converter of the connector that knows them':
    'key.converter.* value.converter.*',
  'Tailrace copies in chunks, beside the stream and with no locks': `
    snapshot.fetch.size snapshot.max.threads* snapshot.delay.ms snapshot.lock* snapshot.isolation.mode
    snapshot.tables.order.by.row.count min.row.count.to.stream.results incremental.snapshot.*`,
  '`tailrace backfill` takes the place of signals': 'signal.*',
  "the log gives each row's layout, and no schema-change topic is written":
    'schema.history.* database.history.* include.schema.changes',
  'Tailrace moves an idle slot on by itself, and runs no such query': 'heartbeat.action.query',
  'unchanged TOAST values are read from the table, so no placeholder is sent':
    'unavailable.value.placeholder toasted.value.placeholder',
  'Tailrace never skips an event that it cannot read': `
    event.processing.failure.handling.mode event.deserialization.failure.handling.mode inconsistent.schema.handling.mode`,
  'Tailrace never alters a table, and keeps the replica identities that are set': 'replica.identity.autoset.values',
  'the publication and the slot decide this': 'publish.via.partition.root slot.failover',
};

const RULES = Object.entries(IGNORED).map(([reason, names]) => {
  const patterns = names
    .trim()
    .split(/\s+/)
    .map((name) => name.replaceAll('.', '\\.').replaceAll('*', '.*'));
  return { reason, pattern: new RegExp(`^(?:${patterns.join('|')})$`) };
});

export function whyIgnored(property: string): string | undefined {
  return RULES.find(({ pattern }) => pattern.test(property))?.reason;
}
