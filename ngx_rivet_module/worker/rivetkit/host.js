// Runs one actor in the app: starts and stops it there, and keeps its alarm.

import { ActorError } from '../lib/replies.js';
import { Signal } from '../lib/waiting.js';
import { Database } from './database.js';
import { Exchange } from './exchange.js';
import { ClientSocket } from './socket.js';
import { requestIds } from './wire.js';

/**
 * @import { IncomingMessage, ServerResponse } from 'node:http'
 * @import * as Envoy from '@rivetkit/engine-envoy-protocol'
 * @import { WebSocket } from 'ws'
 * @import { Actor, Host, StopReason } from '../lib/types.js'
 * @import { Link, Tunnel } from './link.js'
 * @import { TunnelMessage } from './wire.js'
 */

/** How late the runtime's own timer for an alarm may be. */
const TIMER_SLACK = 100;

/** @type {Record<StopReason, `${Envoy.StopActorReason}`>} */
const stopReasons = { released: 'SleepIntent', handover: 'GoingAway', destroyed: 'Destroy', lost: 'Lost' };

const startFailed = new ActorError(500, 'actor.start_failed', "The actor failed to start. Its worker's log has the cause.");

/** @param {string[]} key */
export const spellWithSlashes = (key) => key.map((part) => part.replace(/[\\/]/g, '\\$&') || '\\0').join('/') || '/';

/** @implements {Host} */
export class ActorHost {
  /** The runtime's generation, which is new at each start and is not the bucket's. */
  generation = 0;
  /** @type {Set<Exchange>} */
  exchanges = new Set();
  /** @type {Set<ClientSocket>} */
  sockets = new Set();
  /** @type {'asleep' | 'starting' | 'running' | 'stopping'} */
  #state = 'asleep';
  /** @type {(Exchange | ClientSocket)[]} What has come while the actor was not running. */
  #waiting = [];
  /** Set once the actor will not start here again. */
  #leaving = false;
  /** @type {StopReason | undefined} Why the worker stops it. */
  #reason;
  #wantsDestruction = false;
  #stopSent = 0;
  #lastCommit = 0;
  /** @type {Signal | undefined} */
  #stopped;
  /** When the alarm that the runtime announced in this start is due, or was announced if that is later. */
  #alarmDue = -Infinity;
  /** @type {[Tunnel, TunnelMessage][] | undefined} Replies that wait for an alarm to be stored. */
  #held;
  /** @type {Promise<void> | undefined} */
  #alarmStored;
  #log;

  /**
   * @param {Link} link
   * @param {Actor} actor
   * @param {{ maxDatabaseMb: number, log(line: string): void }} options
   */
  constructor(link, actor, { maxDatabaseMb, log }) {
    if (!link.names?.includes(actor.name ?? '')) {
      throw new ActorError(400, 'actor.unknown_name', `The app has no actor named ${JSON.stringify(actor.name ?? null)}. `
        + 'Check the name, add the actor to "use" in setup(), or create it in the pool of another app.');
    }
    this.link = link;
    this.actor = actor;
    this.id = actor.id;
    this.database = new Database(actor, maxDatabaseMb);
    this.#log = log;
    if (link.ready) {
      link.hosts.set(this.id, this);
      this.wake();
    } else {
      this.#leave();
    }
  }

  get running() {
    return this.#state === 'running';
  }

  /** @param {string} text */
  log(text) {
    this.#log(`actor ${this.id} (${this.actor.name}) ${text}`);
  }

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   */
  request(request, response) {
    new Exchange(this, request, response).begin();
  }

  /**
   * @param {WebSocket} socket
   * @param {IncomingMessage} request
   */
  socket(socket, request) {
    this.admit(new ClientSocket(this, socket, request));
  }

  /** A running actor has a timer of its own. */
  alarm() {
    this.wake();
  }

  /** @param {StopReason} reason */
  async stop(reason) {
    const wasAwake = this.#state === 'starting' || this.running;
    this.#leaving = true;
    this.#reason = reason;
    if (wasAwake) this.#sendStop(stopReasons[reason]);
    // One that is lost tries to save for as long as its grace period lasts, and must not hold up its successor.
    if (reason !== 'lost') await this.#stopped?.fired;

    this.#turnAwayWaiting();
    this.sockets.forEach((socket) => socket.turnAway());
    this.link.hosts.delete(this.id);
    // It may be in the middle of a workflow, so it goes on elsewhere without waiting for a caller.
    if (reason === 'handover' && wasAwake) await this.actor.save({ alarm: Math.min(this.actor.alarm ?? Infinity, Date.now()) });
  }

  /** @param {Exchange | ClientSocket} arrival */
  admit(arrival) {
    if (this.running) {
      arrival.open();
    } else if (this.#leaving) {
      arrival.turnAway();
    } else {
      this.#waiting.push(arrival);
      this.wake();
    }
  }

  /** Starts the actor if it sleeps. One that is stopping is looked at again when it has stopped. */
  wake() {
    if (this.#state !== 'asleep' || this.#leaving) return;
    if (!this.link.ready) {
      this.#leave();
      return;
    }
    const { name = '', key, createdAt, input } = this.actor;
    this.#state = 'starting';
    this.#stopped = new Signal();
    this.#alarmDue = -Infinity;
    this.generation = this.link.newGeneration();
    this.#command(0n, {
      tag: 'CommandStartActor',
      val: {
        config: { name, key: key ? spellWithSlashes(key) : null, createTs: BigInt(createdAt), input: input ? new Uint8Array(input).buffer : null },
        hibernatingRequests: [...this.sockets].map(({ id }) => requestIds(id)),
        preloadedKv: null,
      },
    });
  }

  /**
   * A sleeping actor stays on this worker only for its sockets. It learns at its next start which have gone.
   * @param {ClientSocket} socket
   */
  socketClosed(socket) {
    if (this.#state !== 'asleep') return;
    socket.detach();
    if (this.sockets.size === 0) this.#leave();
  }

  /**
   * @param {Tunnel} tunnel
   * @param {TunnelMessage} message
   */
  deliver(tunnel, message) {
    if (this.#held) this.#held.push([tunnel, message]);
    else tunnel.receive(message);
  }

  /**
   * @param {number} generation
   * @param {Envoy.Event} event
   */
  event(generation, { tag, val }) {
    if (generation !== this.generation || this.#state === 'asleep') return;
    if (tag === 'EventActorSetAlarm') {
      this.#setAlarm(val.alarmTs === null ? null : Number(val.alarmTs));
    } else if (tag === 'EventActorIntent') {
      this.#intend(val.intent.tag === 'ActorIntentStop');
    } else if (val.state.tag === 'ActorStateRunning') {
      this.#run();
    } else {
      const { code, message } = val.state.val;
      this.#halt(code === 'Ok' ? undefined : message ?? 'no cause given');
    }
  }

  /** @param {number} time By the runtime's clock. */
  committing(time) {
    if (this.#state !== 'stopping') this.#lastCommit = time;
  }

  /** @param {string} cause */
  storageFailed(cause) {
    if (this.#reason !== 'lost' && this.#reason !== 'destroyed') this.log(`cannot use its storage: ${cause}`);
  }

  appEnded() {
    this.#leave();
    if (this.#state !== 'asleep') this.#halt('the app has ended');
  }

  /**
   * @param {bigint} index
   * @param {Envoy.Command} inner
   */
  #command(index, inner) {
    this.link.send({ tag: 'ToEnvoyCommands', val: [{ checkpoint: { actorId: this.id, generation: this.generation, index }, inner }] });
  }

  /** @param {`${Envoy.StopActorReason}`} reason */
  #sendStop(reason) {
    this.#state = 'stopping';
    this.#stopSent = Date.now();
    this.#command(1n, { tag: 'CommandStopActor', val: { reason: /** @type {Envoy.StopActorReason} */ (reason) } });
  }

  #run() {
    if (this.#state !== 'starting') return;
    this.#state = 'running';
    for (const arrival of this.#waiting.splice(0)) arrival.open();
  }

  /** @param {boolean} destruction The runtime asks for this after a failure too, but then it stops with an error. */
  #intend(destruction) {
    this.#wantsDestruction ||= destruction;
    if (this.running) this.#sendStop(destruction ? 'StopIntent' : 'SleepIntent');
  }

  /** @param {number | null} alarm */
  #setAlarm(alarm) {
    const stored = this.actor.alarm;
    this.#alarmDue = alarm === null ? -Infinity : Math.max(alarm, Date.now());
    if (alarm === stored) return;

    const saved = this.actor.save({ alarm });
    // Waking too early does no harm. But nobody may hear of a schedule before it is sure to fire.
    if (alarm === null || (stored !== null && stored < alarm)) {
      saved.catch(() => {});
      return;
    }
    const held = this.#held ??= [];
    /** @type {Promise<void>} */
    const latest = saved.then(() => {
      if (this.#alarmStored !== latest) return;
      this.#held = undefined;
      for (const [tunnel, message] of held) tunnel.receive(message);
    }, () => {});
    this.#alarmStored = latest;
  }

  /**
   * The runtime no longer has the actor.
   * @param {string | undefined} error
   */
  async #halt(error) {
    const hadStarted = this.#state !== 'starting';
    const { generation } = this;
    this.#state = 'stopping';
    if (this.#held) await this.#alarmStored;
    if (generation !== this.generation || this.#state !== 'stopping') return;
    this.#state = 'asleep';
    this.exchanges.forEach((exchange) => exchange.cutOff());
    this.#stopped?.fire();

    if (error !== undefined) {
      const expected = !this.link.ready || this.#reason === 'lost' || this.#reason === 'destroyed';
      if (!expected) this.log(`${hadStarted ? 'stopped with an error' : 'failed to start'}: ${error}`);
      this.#leave(hadStarted || expected ? undefined : startFailed);
    } else if (this.#wantsDestruction) {
      this.actor.destroy();
      this.#leave();
    } else if (!this.#leaving) {
      this.#sleep();
    }
  }

  #sleep() {
    // The runtime does not say when it has acted on its last alarm, but acting on one takes a commit. In doubt the
    // actor starts again, and then announces what it still waits for.
    const actedOn = this.#alarmDue <= Math.min(this.#lastCommit, this.#stopSent - TIMER_SLACK);
    if (actedOn && (this.actor.alarm ?? Infinity) <= this.#stopSent) this.#setAlarm(null);

    this.sockets.forEach((socket) => socket.detach());
    const alarmIsDue = (this.actor.alarm ?? Infinity) <= Date.now();
    if (alarmIsDue || this.#waiting.length > 0 || [...this.sockets].some((socket) => socket.hasMessages)) this.wake();
    else if (this.sockets.size === 0) this.#leave();
  }

  /** @param {ActorError} [error] */
  #leave(error) {
    this.#leaving = true;
    this.actor.release();
    this.#turnAwayWaiting(error);
  }

  /** @param {ActorError} [error] */
  #turnAwayWaiting(error) {
    for (const arrival of this.#waiting.splice(0)) arrival.turnAway(error);
  }
}
