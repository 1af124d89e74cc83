import { parseAllDocuments } from 'yaml';
import { TailraceError } from '../../change/error.ts';
import { readText } from '../read-text.ts';
import { yamlData } from '../yaml-data.ts';
import { withoutSalt } from './properties.ts';

type Fields = Record<string, unknown>;
type Kind = 'KafkaConnector' | 'KafkaConnect';

const ESCAPES: Readonly<Record<string, string>> = { t: '\t', n: '\n', r: '\r', f: '\f' };
const JSON_CONVERTER = 'org.apache.kafka.connect.json.JsonConverter';

/** The properties in a connector's or a worker's file: JSON, Java properties, or Strimzi's resource of this kind. */
export async function readSettings(path: string, kind: Kind): Promise<Map<string, string>> {
  const text = await readText(path);
  if (!/^\s*\{|^(apiVersion|kind):/m.test(text) && !/\.(json|ya?ml)$/i.test(path)) return parseProperties(text);
  // With no types but text and null, a number keeps the digits it was written with.
  const documents = parseAllDocuments(text, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    logLevel: 'silent',
  });
  const [fault] = documents.flatMap(({ errors }) => errors);
  // The parser's own message quotes the line, which may hold a password.
  if (fault)
    throw new TailraceError('config', `${path} is malformed at line ${fault.linePos?.[0].line} (${fault.code}).`);
  const found = documents
    .map((document) => fields(yamlData(document, path)))
    .filter((root) => Object.keys(root).length > 0 && (root.kind ?? kind) === kind);
  if (found.length !== 1) {
    throw new TailraceError('config', `${path} holds ${found.length} configs of kind ${kind}.`, {
      remedy: 'Give it a file with one.',
    });
  }
  const root = found[0]!;
  const settings = root.kind ? fromStrimzi(root) : root.config ? { name: root.name, ...fields(root.config) } : root;
  const given = Object.entries(settings).filter(([, value]) => value !== undefined && value !== null);
  return new Map(
    given.map(([name, value]) => {
      if (typeof value === 'string') return [name, value.trim()];
      throw new TailraceError('config', `In ${path}, ${withoutSalt(name)} is a list or a map.`, {
        remedy: 'Connect takes each property as one text, with commas between the items of a list.',
      });
    }),
  );
}

function fields(value: unknown): Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value) ? (value as Fields) : {};
}

function fromStrimzi(resource: Fields): Fields {
  const spec = fields(resource.spec);
  if (resource.kind === 'KafkaConnector') return { 'connector.class': spec.class, ...fields(spec.config) };
  const { type: login, username } = fields(spec.authentication);
  const usesSasl = login !== undefined && login !== 'tls';
  return {
    'bootstrap.servers': spec.bootstrapServers,
    // Strimzi's own defaults.
    'key.converter': JSON_CONVERTER,
    'value.converter': JSON_CONVERTER,
    'security.protocol': `${usesSasl ? 'SASL_' : ''}${spec.tls ? 'SSL' : 'PLAINTEXT'}`,
    'sasl.mechanism': usesSasl ? (login === 'oauth' ? 'OAUTHBEARER' : login) : undefined,
    'sasl.jaas.config': typeof username === 'string' ? `username="${username}"` : undefined,
    'ssl.truststore.location': fields(spec.tls).trustedCertificates && 'secret',
    'ssl.keystore.location': login === 'tls' ? 'secret' : undefined,
    ...fields(spec.config),
  };
}

function parseProperties(text: string): Map<string, string> {
  const unescape = (raw: string): string =>
    raw.replaceAll(/\\(?:u([\da-f]{4})|(.))/gi, (_, code?: string, letter: string = '') =>
      code ? String.fromCharCode(parseInt(code, 16)) : (ESCAPES[letter] ?? letter),
    );
  const properties = new Map<string, string>();
  let entry = '';
  for (const line of [...text.split(/\r\n?|\n/), ''].map((raw) => raw.trimStart())) {
    if (entry === '' && /^(?:[#!]|$)/.test(line)) continue;
    const continues = line.replaceAll('\\\\', '').endsWith('\\');
    entry += continues ? line.slice(0, -1) : line;
    if (continues) continue;
    const [, name, value] = /^((?:\\.|[^\\=:\s])*)\s*[=:]?(.*)$/s.exec(entry)!;
    properties.set(unescape(name!), unescape(value!).trim());
    entry = '';
  }
  return properties;
}
