import * as z from 'zod';

const broker = z
  .string()
  .regex(/^(\[[\da-f:.]+\]|[\w.-]+):\d{1,5}$/i, 'A broker is written host:port, as in localhost:9092')
  .refine((address) => Number(address.split(':').at(-1)) < 65_536, 'A port is at most 65535');

const tlsFiles = z.strictObject({
  ca_file: z.string().optional().describe("PEM certificates to trust in place of Node's own"),
  cert_file: z.string().optional().describe('Our PEM certificate, for mutual TLS'),
  key_file: z.string().optional().describe('Its PEM key'),
  key_password: z.string().optional().describe('The password of an encrypted key'),
  server_name: z.string().optional().describe("The name in the brokers' certificates, if it is not their host name"),
});

const passwordLogin = z.strictObject({
  mechanism: z.enum(['plain', 'scram-sha-256', 'scram-sha-512']),
  username: z.string().min(1),
  password: z.string().min(1),
});

const tokenLogin = z
  .strictObject({
    mechanism: z.literal('oauthbearer'),
    token: z.string().optional().describe('A fixed bearer token'),
    token_file: z.string().optional().describe('A file that holds the token; it is read at each login'),
    token_url: z
      .url({ protocol: /^https?$/ })
      .optional()
      .describe('An OAuth token endpoint, asked with the client credentials grant'),
    client_id: z.string().optional(),
    client_secret: z.string().optional(),
    scope: z.string().optional(),
    extensions: z.record(z.string(), z.string()).optional().describe('SASL extensions, such as logicalCluster'),
  })
  .refine(
    (login) => [login.token, login.token_file, login.token_url].filter(Boolean).length === 1,
    'Give exactly one of token, token_file and token_url',
  )
  .refine(
    (login) => !login.token_url || (login.client_id && login.client_secret),
    'token_url needs client_id and client_secret',
  );

/** The keys that say how to reach a cluster. Spread them into a strict object. */
export const connectionOptions = {
  brokers: z.array(broker).min(1).describe('Where to ask for the cluster, as host:port'),
  tls: z.union([z.boolean(), tlsFiles]).optional().describe('true, or the files to use. Certificates are checked'),
  sasl: z.discriminatedUnion('mechanism', [passwordLogin, tokenLogin]).optional().describe('How to log in'),
};

/** The keys that say how missing topics are made. */
export const topicOptions = {
  create_topics: z.boolean().default(true).describe('Whether to create the topics that are missing'),
  partitions: z.int().min(1).max(10_000).optional().describe("Partitions of a new topic; by default the broker's"),
  replication_factor: z.int().min(1).max(100).optional().describe("Replicas of a new topic; by default the broker's"),
};

export type ConnectionOptions = z.infer<z.ZodObject<typeof connectionOptions>>;
export type TopicOptions = z.infer<z.ZodObject<typeof topicOptions>>;
export type SaslOptions = NonNullable<ConnectionOptions['sasl']>;
