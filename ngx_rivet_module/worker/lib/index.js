export { ActorError, refuse } from './replies.js';
export { startWorker } from './worker.js';
