// The server on loopback that the app takes for Rivet's engine.

import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { VERSION } from '@rivetkit/engine-envoy-protocol';
import { WebSocketServer } from 'ws';
import { Relay } from './relay.js';

/**
 * @import { AddressInfo } from 'node:net'
 * @import { Duplex } from 'node:stream'
 * @import { WebSocket } from 'ws'
 *
 * @typedef {object} EndpointListener
 * @property {(socket: WebSocket, transport: Duplex) => void} connected
 * @property {(cause: string) => void} incompatible
 * @property {(line: string) => void} log
 */

/**
 * Returns the variables that lead the app here.
 * @param {{ gateway: string, clientToken: string }} options
 * @param {EndpointListener} listener
 */
export async function startEndpoint({ gateway, clientToken }, listener) {
  const token = randomBytes(16).toString('hex');
  const relay = new Relay(gateway, token, clientToken, listener.log);
  const handshakes = new WebSocketServer({ noServer: true, clientTracking: false, handleProtocols: () => 'rivet' });

  const server = http.createServer({ requestTimeout: 0, keepAliveTimeout: 65000, maxHeaderSize: 1 << 20 }, (request, response) => {
    if (request.method === 'PUT' && request.url?.startsWith('/pools/')) response.setHeader('content-type', 'application/json').end('{}');
    else relay.request(request, response);
  });

  server.on('upgrade', (request, socket, head) => {
    const [path, query] = (request.url ?? '').split('?');
    const version = new URLSearchParams(query).get('protocol_version');
    socket.on('error', () => {});

    if (path !== '/envoys/connect' && path !== '/runners/connect') {
      relay.upgrade(request, socket);
    } else if (!request.headers['sec-websocket-protocol']?.split(/, */).includes(`rivet_token.${token}`)) {
      listener.log('a runtime connected with the wrong token. Leave "token" out of setup(), so that it uses RIVET_TOKEN.');
      socket.end('HTTP/1.1 401 Unauthorized\r\nConnection: close\r\n\r\n');
    } else if (path !== '/envoys/connect' || version !== String(VERSION)) {
      socket.destroy();
      listener.incompatible(`the app speaks version ${Number(version)} of Rivet's ${path.split('/')[1].slice(0, -1)} protocol, `
        + `and this release speaks version ${VERSION} of the envoy protocol. Install rivetkit 3.0.0, or the ngx-rivet-worker that is made for your rivetkit.`);
    } else {
      handshakes.handleUpgrade(request, socket, head, (accepted) => listener.connected(accepted, socket));
    }
  });

  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { RIVET_ENDPOINT: `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`, RIVET_TOKEN: token };
}
