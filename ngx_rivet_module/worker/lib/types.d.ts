// The library's public interface. The JavaScript is checked against it.

import type { IncomingMessage, ServerResponse } from 'node:http';
import type { WebSocket } from 'ws';

export interface WorkerOptions {
  /** The URLs of gateways' `rivet_api` locations. One is used until it fails. */
  api: string[];
  /** Needs the scopes `workers`, `actors`, `state` and `alarms`. */
  token?: string;
  /** Only gateways may be able to connect here. Port 0 picks a free one. */
  listen: { host: string; port: number };
  /** The `HOST:PORT` that gateways connect to, if it is not where the worker listens. */
  advertise?: string;
  /** How the worker's IDs begin. The default is `worker`. */
  name?: string;
  /** The default is `default`. */
  pool?: string;
  /** A whole number that rises with each deployment. Actors are placed on the pool's newest version. */
  version?: number;
  /** From 1 to 1000: its share of the pool's actors. The default is 1. */
  weight?: number;
  /** The most actors that it holds at once. By default there is no limit. */
  capacity?: number;
  /** The default is 10000. */
  leaseMs?: number;
  /** How long a handover waits for responses that are under way. The default is 10000. */
  graceMs?: number;

  /** Called once for each generation of an actor. If it throws, the waiting requests get that error. */
  start(actor: Actor): Host | Promise<Host>;
  /** While this returns false, requests for actors that have not started are refused. */
  canStart?(): boolean;
  /** The lease has lapsed: stop timers and background work. Requests and sockets are held back for you. */
  onPause?(): void;
  /** The lease was renewed after a pause. */
  onResume?(): void;
  /** The worker was declared dead. Every actor is stopped as `lost`, and the worker registers anew. */
  onDead?(): void;
  /** The default writes to standard error. */
  log?(line: string): void;
}

/**
 * After `released` or `handover` the actor can still save. After `lost` it
 * cannot, because it may be running elsewhere.
 */
export type StopReason = 'released' | 'handover' | 'destroyed' | 'lost';

/** Your code for one actor. An error that it throws is logged, and fails the request. */
export interface Host {
  request(request: IncomingMessage, response: ServerResponse): void | Promise<void>;
  socket?(socket: WebSocket, request: IncomingMessage): void | Promise<void>;
  /** The alarm is due. This is called again and again until a save changes or clears it. */
  alarm?(): void | Promise<void>;
  /** The last call. Responses have ended or been cut off by now, and sockets are closed afterwards. */
  stop?(reason: StopReason): void | Promise<void>;
}

export interface SavedState {
  /** With the parts' names, at most 1 MiB. It is written whole on each save. */
  data: Uint8Array;
  /** The parts to keep. After a crash, the list may also hold parts that were still being put. */
  parts: readonly string[];
  /** When to wake the actor, in milliseconds since 1970. */
  alarm: number | null;
}

/** One generation of an actor that this worker owns. `data`, `parts` and `alarm` follow each call of `save`. */
export interface Actor extends Readonly<SavedState> {
  readonly id: string;
  readonly generation: number;
  readonly namespace: string | undefined;
  readonly name: string | undefined;
  readonly key: string[] | undefined;
  readonly input: Buffer | undefined;
  readonly createdAt: number;
  readonly data: Buffer;

  /**
   * Stores the given members together, and keeps the others. It waits out a
   * failing store. If it rejects, the actor is lost, and the save may or may
   * not have landed.
   */
  save(changes: Partial<SavedState>): Promise<void>;
  /** Stores up to 1 MiB, and returns its name. List that in a save, or discard it. */
  putPart(bytes: Uint8Array): Promise<string>;
  discardPart(name: string): void;
  getPart(name: string): Promise<Buffer>;

  // These three wait for the actor's responses to end, so do not await them before you answer.

  /** Stops the actor and gives it up. Its next request or alarm starts it again, on any worker. */
  release(): Promise<void>;
  /** The same, but it goes on serving until the responses that are now under way have ended. */
  handOver(): Promise<void>;
  /** Stops the actor, and erases its state. */
  destroy(): Promise<void>;
}

export interface Worker {
  /** Changes each time that the worker is declared dead. */
  readonly id: string;
  readonly address: string;
  /** Hands every actor over, retires the worker and stops listening. */
  drain(): Promise<void>;
}

/** Resolves once the worker has registered. Rejects if the API refuses it, and waits while no gateway answers. */
export function startWorker(options: WorkerOptions): Promise<Worker>;

/** Has the gateway send a request elsewhere. Call it only if nothing of the request has run. */
export function refuse(request: IncomingMessage, response: ServerResponse): void;

/** Thrown by `start` or by a host, it reaches the client as it is. Other errors are only logged. */
export class ActorError extends Error {
  /** `code` is Rivet's `GROUP.CODE`. */
  constructor(status: number, code: string, message: string);
  readonly status: number;
  readonly code: string;
}
