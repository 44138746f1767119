// Answers the runtime's requests for storage.

import { TooLarge } from './database.js';

/**
 * @import * as Envoy from '@rivetkit/engine-envoy-protocol'
 * @import { Database } from './database.js'
 * @import { ActorHost } from './host.js'
 * @import { Link } from './link.js'
 *
 * @typedef {Extract<Envoy.ToRivet, { tag: `ToRivetSqlite${string}` }>} SqliteRequest
 */

/**
 * Each actor's data is in SQLite. In the engine's older key-value store, the runtime only looks for something to
 * import, and leaves a copy of the inspector's token for Rivet's dashboard. So that store is empty, and stays so.
 * @param {Envoy.KvRequestData} request
 * @returns {Envoy.KvResponseData}
 */
export function answerKv({ tag }) {
  const nothing = { keys: [], values: [], metadata: [] };
  switch (tag) {
    case 'KvGetRequest': return { tag: 'KvGetResponse', val: nothing };
    case 'KvListRequest': return { tag: 'KvListResponse', val: nothing };
    case 'KvPutRequest': return { tag: 'KvPutResponse', val: null };
    case 'KvDropRequest': return { tag: 'KvDropResponse', val: null };
    default: return { tag: 'KvDeleteResponse', val: null };
  }
}

/**
 * @param {Database} database
 * @param {bigint | null} expected
 */
function checkTransaction(database, expected) {
  if (expected !== null && Number(expected) !== database.transaction) {
    throw new Error(`the runtime expects transaction ${expected}, but the database is at ${database.transaction}`);
  }
}

/**
 * @param {Database} database
 * @param {SqliteRequest} request
 */
async function carryOut(database, { tag, val: { data } }) {
  if ('expectedHeadTxid' in data) checkTransaction(database, data.expectedHeadTxid);
  if ('txid' in data) checkTransaction(database, data.txid - 1n);

  if ('pgnos' in data) {
    return { tag: 'SqliteGetPagesOk', val: { pages: await database.readAhead(data.pgnos), headTxid: BigInt(database.transaction) } };
  }
  if ('dbSizePages' in data) {
    await database.commit(data.dirtyPages, data.dbSizePages);
    return { tag: 'SqliteCommitOk', val: { headTxid: BigInt(database.transaction) } };
  }
  if (tag === 'ToRivetSqliteCommitStageBeginRequest') {
    await database.beginStaged();
    return { tag: 'SqliteCommitStageBeginOk', val: { txid: BigInt(database.transaction + 1) } };
  }
  if ('firstPgno' in data) {
    await database.stage(data.dirtyPages);
    return { tag: 'SqliteCommitStageSegmentOk', val: { stagedBytes: BigInt(data.dirtyPages.reduce((sum, { bytes }) => sum + bytes.byteLength, 0)) } };
  }
  if ('newDbSizePages' in data) {
    await database.commitStaged(data.newDbSizePages);
    return { tag: 'SqliteCommitFinalizeOk', val: { headTxid: BigInt(database.transaction) } };
  }
  throw new Error('SQLite must run inside the app: use the native runtime, and leave out sqlite: "remote"');
}

/**
 * A commit that is too large is rolled back, and the actor goes on. After any other failure the runtime cannot know
 * what is stored, so that is answered as a fence, which makes it stop the actor.
 * @param {Link} link
 * @param {SqliteRequest} request
 * @param {ActorHost | undefined} host
 */
export async function answerSqlite(link, request, host) {
  let data;
  try {
    if (!host) throw new Error('this worker no longer has the actor');
    data = await host.database.inTurn(() => carryOut(host.database, request));
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    host?.storageFailed(message);
    const code = error instanceof TooLarge ? 'database_too_large' : 'head_fence_mismatch';
    data = { tag: 'SqliteErrorResponse', val: { group: 'depot', code, message } };
  }
  const tag = request.tag.replace(/^ToRivet(.*)Request$/, 'ToEnvoy$1Response');
  link.send(/** @type {Envoy.ToEnvoy} */ ({ tag, val: { requestId: request.val.requestId, data } }));
}
