import { readFileSync } from 'node:fs';
import { connect, isIP, type Socket } from 'node:net';
import { connect as connectSecurely } from 'node:tls';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { ConnectionOptions } from './options.ts';

const TLS_FAULTS = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|^ERR_(SSL|TLS|OSSL)|^EPROTO$/;
const TLS_REMEDY =
  'Check "tls" against the listener: whether it speaks TLS, its certificate, and whether it wants ours.';

/** Starts to connect to `host:port`. What is written meanwhile goes out once the broker is trusted. */
export function openSocket(address: string, tls: ConnectionOptions['tls']): Socket {
  const colon = address.lastIndexOf(':');
  const target = { host: address.slice(0, colon).replaceAll(/[[\]]/g, ''), port: Number(address.slice(colon + 1)) };
  if (!tls) return connect(target);
  const files = tls === true ? {} : tls;
  try {
    return connectSecurely({
      ...target,
      servername: files.server_name ?? (isIP(target.host) ? undefined : target.host),
      ca: files.ca_file && readFileSync(files.ca_file),
      cert: files.cert_file && readFileSync(files.cert_file),
      key: files.key_file && readFileSync(files.key_file),
      passphrase: files.key_password,
    });
  } catch (cause) {
    throw new TailraceError('config', `The TLS files for Kafka cannot be used: ${messageOf(cause)}`, {
      cause,
      remedy: 'Check the paths under "tls", and that the files are PEM.',
    });
  }
}

export function socketError(cause: NodeJS.ErrnoException, address: string): TailraceError {
  const message = `Kafka at ${address}: ${messageOf(cause).trim()}`;
  if (TLS_FAULTS.test(cause.code ?? '')) return new TailraceError('setup', message, { cause, remedy: TLS_REMEDY });
  // A broker that is stopping and one that speaks no TLS both just hang up.
  const remedy = /TLS/.test(message) ? TLS_REMEDY : undefined;
  return new TailraceError('unavailable', message, { cause, remedy });
}
