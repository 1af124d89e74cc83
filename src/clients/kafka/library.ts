// The lower layers of @platformatic/kafka. Its index also loads its clients and compiles their validators, which we
// never use and which take a quarter of a second and 20 MB. The paths hold for the version that package.json pins.
// The build goes further, and replaces this file with a bundle of the same exports: see scripts/bundle.js.
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import type * as Library from '@platformatic/kafka';

const index = pathToFileURL(createRequire(import.meta.url).resolve('@platformatic/kafka'));
const paths = ['apis/index.js', 'errors.js', 'network/connection.js', 'protocol/index.js'];
const layers: unknown[] = await Promise.all(paths.map((path) => import(new URL(path, index).href)));

export const {
  addPartitionsToTxnV3,
  apiVersionsV3,
  AuthenticationError,
  compressionsAlgorithms,
  compressionsAlgorithmsByBitmask,
  ConfigResourceTypes,
  Connection,
  createAPI,
  createTopicsV7,
  deleteGroupsV2,
  describeConfigsV4,
  describeGroupsV5,
  endTxnV3,
  fetchV12,
  findCoordinatorV4,
  heartbeatV4,
  initProducerIdV4,
  joinGroupV7,
  leaveGroupV4,
  listGroupsV4,
  listOffsetsV7,
  metadataV12,
  offsetCommitV8,
  offsetFetchV8,
  produceV9,
  protocolAPIsById,
  ProtocolError,
  protocolErrorsCodesById,
  Reader,
  ResponseError,
  saslHandshakeV1,
  syncGroupV5,
  Writer,
}: typeof Library = Object.assign({}, ...layers);

export type Connection = Library.Connection;
export type Reader = Library.Reader;
export type Writer = Library.Writer;
