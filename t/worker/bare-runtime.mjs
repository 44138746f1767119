// An app with no actors, which claims the protocol version that it is given.

import { encodeToRivet } from '@rivetkit/engine-envoy-protocol';
import WebSocket from 'ws';

const { RIVET_ENDPOINT, RIVET_TOKEN } = process.env;
const socket = new WebSocket(`${RIVET_ENDPOINT}/envoys/connect?protocol_version=${process.argv[2]}`, ['rivet', `rivet_token.${RIVET_TOKEN}`]);
socket.on('open', () => socket.send(encodeToRivet({ tag: 'ToRivetMetadata', val: { prepopulateActorNames: null, metadata: null } })));
