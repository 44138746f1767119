// Collects the writes to a socket during one turn of the event loop, so that they take one system call.

/** @import { Writable } from 'node:stream' */

/** @type {Writable[]} */
let corked = [];

function flush() {
  const sockets = corked;
  corked = [];
  for (const socket of sockets) socket.uncork();
}

/** @param {Writable} socket */
export function batchWrites(socket) {
  if (socket.writableCorked > 0) return;
  socket.cork();
  if (corked.push(socket) === 1) setImmediate(flush);
}
