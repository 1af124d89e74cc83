import type { Properties } from './properties.ts';

/** Keys of a Kafka sink that say how to reach the brokers, and how to make topics. */
export function clusterOptions(connector: Properties, worker: Properties): object {
  const layers = [connector.under('producer.override'), worker.under('producer'), worker];
  /** The layer that has the last word on a producer's property. */
  const having = (name: string): Properties => layers.find((layer) => layer.raw(name)) ?? worker;
  const { report } = connector;
  const brokers = having('bootstrap.servers').text('bootstrap.servers');
  if (!brokers) report.refusals.push("bootstrap.servers is not given: pass the Connect worker's file with --worker");
  for (const name of ['partitioner.class', 'partitioner.ignore.keys']) {
    const value = having(name).raw(name);
    if (value && value !== 'false')
      having(name).refuse(name, "is not supported: keys go to the partitions that Java's default gives");
  }
  const protocol = having('security.protocol').choice('security.protocol', [
    'plaintext',
    'ssl',
    'sasl_plaintext',
    'sasl_ssl',
  ]);
  const isExactlyOnce = worker.raw('exactly.once.source.support')?.toLowerCase() === 'enabled';
  return {
    brokers: brokers?.split(',').map((address) => address.trim().replace(/^\w+:\/\//, '')),
    tls: protocol?.endsWith('ssl') ? tlsOptions(having) : undefined,
    sasl: protocol?.startsWith('sasl') ? saslOptions(having) : undefined,
    delivery: isExactlyOnce ? 'exactly-once' : undefined,
    ...topicOptions(connector.under('topic.creation')),
  };
}

function tlsOptions(having: (name: string) => Properties): object | true {
  const raw = (name: string): string | undefined => having(name).raw(name) || undefined;
  const { report } = having('security.protocol');
  const isPemFile = (store: string): boolean =>
    Boolean(raw(`ssl.${store}.location`)) && raw(`ssl.${store}.type`)?.toUpperCase() === 'PEM';
  const file = (store: string, inline: string, variable: string, holds: string): string | undefined => {
    const location = `ssl.${store}.location`;
    if (isPemFile(store)) return having(location).text(location);
    if (!raw(location) && !raw(`ssl.${store}.${inline}`)) return undefined;
    return report.variable(variable, `the path of ${holds} from the producer's ${store}, as PEM`);
  };
  const hasPemKey = isPemFile('keystore') || raw('ssl.keystore.key');
  const files = {
    ca_file: file('truststore', 'certificates', 'KAFKA_CA_FILE', 'the certificates'),
    cert_file: file('keystore', 'certificate.chain', 'KAFKA_CERT_FILE', 'the certificate'),
    key_file: file('keystore', 'key', 'KAFKA_KEY_FILE', 'the key'),
    key_password:
      hasPemKey && raw('ssl.key.password') ? report.variable('KAFKA_KEY_PASSWORD', 'ssl.key.password') : undefined,
  };
  return Object.values(files).some(Boolean) ? files : true;
}

function saslOptions(having: (name: string) => Properties): object | undefined {
  const layer = having('sasl.mechanism');
  const { report } = layer;
  // Kafka's default is Kerberos.
  if (!layer.raw('sasl.mechanism'))
    return layer.refuse('sasl.mechanism', 'is GSSAPI by default, which is not supported');
  const mechanism = layer.choice('sasl.mechanism', ['plain', 'scram-sha-256', 'scram-sha-512', 'oauthbearer']);
  const jaas = jaasOptions(having('sasl.jaas.config').raw('sasl.jaas.config') ?? '');
  if (mechanism !== 'oauthbearer') {
    const username = jaas.get('username') ?? report.variable('KAFKA_USERNAME', 'the user in sasl.jaas.config');
    return { mechanism, username, password: report.variable('KAFKA_PASSWORD', 'the password in sasl.jaas.config') };
  }
  const oauth = (name: string): string | undefined =>
    having(`sasl.oauthbearer.${name}`).text(`sasl.oauthbearer.${name}`);
  const endpoint = oauth('token.endpoint.url');
  const extensions = [...jaas].flatMap(([name, value]) =>
    name.startsWith('extension_') ? [[name.replace('extension_', ''), value]] : [],
  );
  return {
    mechanism,
    // A login or a query in it may be a secret.
    token_url:
      endpoint && !/[@?]/.test(endpoint) ? endpoint : report.variable('KAFKA_TOKEN_URL', 'the OAuth token endpoint'),
    client_id:
      oauth('client.credentials.client.id') ??
      jaas.get('clientId') ??
      report.variable('KAFKA_CLIENT_ID', 'the OAuth client id'),
    client_secret: report.variable('KAFKA_CLIENT_SECRET', 'the OAuth client secret'),
    scope: oauth('scope') ?? jaas.get('scope'),
    extensions: extensions.length > 0 ? Object.fromEntries(extensions) : undefined,
  };
}

/** The quoted options of a login module, but for those that a config provider fills in. */
function jaasOptions(config: string): Map<string, string> {
  const options = config.matchAll(/(?<![\w.])([\w.]+)\s*=\s*(["'])((?:\\.|(?!\2)[^\\])*)\2/g);
  const pairs = Array.from(options, ([, name, , value]) => [name!, value!.replaceAll(/\\(.)/g, '$1')] as const);
  return new Map(pairs.filter(([, value]) => !value.includes('${')));
}

function topicOptions(creation: Properties): object {
  const defaults = creation.under('default');
  creation.raw('enable');
  // -1 asks for the broker's default.
  const count = (name: string): number | undefined => Math.max(defaults.integer(name) ?? 0, 0) || undefined;
  const sizes = { partitions: count('partitions'), replication_factor: count('replication.factor') };
  const configs = defaults.rest().map((name) => [name, defaults.text(name)]);
  return { ...sizes, topic_config: configs.length > 0 ? Object.fromEntries(configs) : undefined };
}
