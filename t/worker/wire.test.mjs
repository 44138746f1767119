// The messages that the package writes and reads itself, against Rivet's protocol package.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { decodeToEnvoy, encodeToRivet } from '@rivetkit/engine-envoy-protocol';
import { parseKey } from '../../ngx_rivet_module/worker/lib/actor.js';
import { spellWithSlashes } from '../../ngx_rivet_module/worker/rivetkit/host.js';
import { join, pack, split, unpack } from '../../ngx_rivet_module/worker/rivetkit/pages.js';
import * as wire from '../../ngx_rivet_module/worker/rivetkit/wire.js';
import { keys } from '../client/site.mjs';
import { random, range } from '../lib/index.mjs';

const rng = random(14);
const size = () => rng.pick([0, 1, 127, 128, rng.int(300), rng.int(300), 16383, 16384, 70000]);
const bytes = (length = size()) => Buffer.alloc(length, rng.bytes(7));
const latin1 = () => (rng.chance(0.5) ? bytes().toString('latin1') : 'x'.repeat(size()));
const whole = (buffer) => buffer && new Uint8Array(buffer).buffer;
const address = () => ({ id: rng.int(2 ** 30), index: rng.int(65536) });
const messageId = ({ id, index }) => ({ ...wire.requestIds(id), messageIndex: index });

test('messages to the runtime decode to what was meant, also after later ones were written', () => {
  const written = range(300).flatMap(() => {
    const [to, data, flag] = [address(), bytes(), rng.chance(0.5)];
    const actor = { id: 'a'.repeat(1 + rng.int(128)), generation: rng.int(2 ** 32) };
    const headers = new Map(range(rng.int(4)).map((i) => [`name-${i}`, latin1()]));
    const [path, body] = [latin1(), rng.chance(0.5) ? data : null];
    const start = { actorId: actor.id, actorGeneration: actor.generation, method: 'POST', path, headers, body: whole(body), stream: flag, responseStream: true };
    return [
      [wire.encodeRequestStart(to, actor, 'POST', path, [...headers].flat(), body, flag), to, { tag: 'ToEnvoyRequestStart', val: start }],
      [wire.encodeRequestChunk(to, data, flag), to, { tag: 'ToEnvoyRequestChunk', val: { body: whole(data), finish: flag } }],
      [wire.encodeSocketMessage(to, data, flag), to, { tag: 'ToEnvoyWebSocketMessage', val: { data: whole(data), binary: flag } }],
    ];
  });
  for (const [message, to, messageKind] of written) {
    assert.deepEqual(decodeToEnvoy(new Uint8Array(message)), { tag: 'ToEnvoyTunnelMessage', val: { messageId: messageId(to), messageKind } });
  }
});

test('messages from the runtime are read as they were written', () => {
  for (let round = 0; round < 300; round++) {
    const [from, data, flag, status] = [address(), bytes(), rng.chance(0.5), 100 + rng.int(500)];
    const headers = new Map(range(rng.int(4)).map((i) => [`name-${i}`, `${latin1()}🐢`]));
    const body = rng.chance(0.5) ? data : null;
    const close = { code: 1000, reason: 'żółw', hibernate: flag };
    for (const [tag, val, expected] of [
      ['ToRivetResponseStart', { status, headers, body: whole(body), stream: flag },
        { status, headers: [...headers].flat().map((text) => Buffer.from(text).toString('latin1')), body, stream: flag }],
      ['ToRivetResponseChunk', { body: whole(data), finish: flag }, { data, flag }],
      ['ToRivetWebSocketMessage', { data: whole(data), binary: flag }, { data, flag }],
      ['ToRivetWebSocketMessageAck', { index: from.index }, { index: from.index }],
      ['ToRivetWebSocketClose', close, { val: close }],
    ]) {
      const encoded = encodeToRivet({ tag: 'ToRivetTunnelMessage', val: { messageId: messageId(from), messageKind: { tag, val } } });
      const message = Buffer.concat([Buffer.from('odd'), encoded]).subarray(3);
      assert.deepEqual([wire.tunnelOf(message), wire.decodeTunnel(message)], [from.id, { tag, ...expected }]);
    }
  }
});

test('packed pages come back whole, and take no room for their free space', () => {
  const pages = range(300).map(() => whole(Buffer.alloc(4096, rng.bytes(13)).fill(0, rng.pick([0, rng.int(4097)]), rng.pick([4096, rng.int(4097)]))));
  const packed = join(new Map(pages.map((page, i) => [i + 1, pack(i + 1, page)])));
  assert.deepEqual([...split(packed)].map(([number, record]) => [number, unpack(record)]), pages.map((page, i) => [i + 1, page]));
  assert.equal(pack(1, whole(Buffer.alloc(4096, 1).fill(0, 100, 4000))).length, 8 + 196);
  assert.throws(() => split(packed.subarray(0, -1)));
});

test("a record's key reaches the runtime in its spelling", () => {
  for (const [parts, commas, slashes] of keys) assert.deepEqual([parseKey(commas), spellWithSlashes(parts)], [parts, slashes]);
});
