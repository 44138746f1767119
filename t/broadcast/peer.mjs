// Gateways with a URL, and the network between them.

import { createHmac, generateKeyPairSync, sign } from 'node:crypto';
import http from 'node:http';
import https from 'node:https';
import { Node } from './node.mjs';
import { freePort, listen, readAll, until } from '../lib/index.mjs';

/** Sends a notice to a gateway, with the pass that anyone who has read its key can make. */
export function sendNotice({ gateway }, key, text) {
  const pass = createHmac('sha256', Buffer.from(key, 'hex')).update(text).digest('hex');
  return gateway.post('/notice', text, { headers: { authorization: `Bearer ${pass}` } });
}

export const describeNotice = (text) => JSON.parse(text.split('\n')[1]);

/** A notice that is well formed, and signed with the key that it names, which is not its log's. */
export function forge(members, batch) {
  const { publicKey, privateKey } = generateKeyPairSync('ed25519');
  const key = Buffer.from(publicKey.export({ format: 'jwk' }).x, 'base64url').toString('hex');
  const rest = `${JSON.stringify({ ...members, key })}\n${JSON.stringify(batch)}`;
  return `${sign(null, Buffer.from(rest), privateKey).toString('hex')}\n${rest}`;
}

/** A gateway whose URL leads through a relay that records notices, and that `fault` can take over. */
export class Peer extends Node {
  notices = [];

  /** The batches whose notices are neither answered nor given up. */
  waiting = new Set();

  /** Returns the reply, or nothing to cut the connection. */
  fault = (text, forward) => forward();

  static async start(lab, name, { tls, host = '127.0.0.1', ...options } = {}) {
    const port = await freePort();
    const url = `${tls ? 'https' : 'http'}://${host}:${port}`;
    const peer = Object.assign(new Peer(), await Node.create(lab, { node: `${name} url=${url}/`, ...options }), { name, url });
    const relay = (tls ? https : http).createServer({ ...tls }, (req, res) => peer.#relay(req, res).catch(() => req.socket.destroy()));
    await listen(relay, port, '127.0.0.1');
    peer.unplug = () => relay.close().closeAllConnections();
    lab.defer(peer.unplug);
    await peer.start();
    return peer.joined();
  }

  async #relay(req, res) {
    const text = String(await readAll(req));
    const { batch } = describeNotice(text);
    this.notices.push(text);
    this.waiting.add(batch);
    res.on('close', () => this.waiting.delete(batch));
    const forward = () => this.gateway.post(req.url, text, { headers: { authorization: req.headers.authorization } });
    const { status, body } = await this.fault(text, forward);
    res.writeHead(status).end(body);
  }

  /** Waits until it has written the head of a log that it has not had before. */
  async joined() {
    const isNew = ({ key, storeStatus }) => storeStatus === 200 && key.startsWith(`heads/${this.name}.`) && key !== `heads/${this.log}`;
    const { key, body } = await until(() => this.proxy.find({ method: 'PUT', when: isNew }).at(-1));
    return Object.assign(this, { log: key.slice('heads/'.length), key: JSON.parse(body).key });
  }
}

/** Waits until each of `nodes` follows the log of each of `peers`. */
export async function acquainted(nodes, peers = nodes) {
  for (const node of nodes) {
    for (const { log } of peers) await until(async () => await node.position(log) > 0);
  }
}

export async function startPeers(lab, names, options) {
  const peers = await Promise.all(names.map((name) => Peer.start(lab, name, options)));
  await acquainted(peers);
  return peers;
}
