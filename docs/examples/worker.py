#!/usr/bin/python3
"""A worker that hosts counters. The four duties are those of docs/workers.md.

    POST /action/increment   {"args": [5]}  ->  {"output": 5}
    POST /action/getCount    {"args": []}   ->  {"output": 5}
    GET or POST /request/... reads or adds 1, and says who answered
    /websocket/...           send a number to add; every socket hears the count

It needs Debian's python3-aiohttp, and takes its API token from RIVET_TOKEN.
"""

import argparse
import asyncio
import json
import os
import secrets
import signal
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp import web

LINGER = 5  # seconds; gateways keep an idle connection for 4


class Refused(Exception):
    """Nothing was done, so the gateway may send the request elsewhere."""


class Lost(Exception):
    """A save may or may not have been stored."""


@dataclass
class Counter:
    actor: str
    generation: int
    ticket: str
    count: int
    has_pool: bool
    changes: int = 0
    saved: int = 0  # how many of those changes
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # one save at a time
    sockets: set[web.WebSocketResponse] = field(default_factory=set)
    stopped: bool = False


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # goes on during a suspend


def amount_of(value: object) -> int:
    if type(value) is not int or abs(value) > 2**53:
        raise ValueError("expected a whole number of at most 2^53")
    return value


def error(status: int, code: str, message: str) -> web.Response:
    body = {"group": "actor", "code": code, "message": message}
    headers = {"x-rivet-error": f"actor.{code}"}
    return web.json_response(body, status=status, headers=headers)


class Worker:
    def __init__(self, options: argparse.Namespace, http: aiohttp.ClientSession):
        self.options = options
        self.http = http
        self.gateways: deque[str] = deque(url.rstrip("/") for url in options.api)
        self.lease: float = options.lease_ms / 1000
        self.counters: dict[str, Counter] = {}
        self.taking: dict[str, asyncio.Task[None]] = {}
        self.unchecked: set[str] = set()  # actors that may have been destroyed during a gap
        self.shedding: asyncio.Task[None] | None = None
        self.stream: aiohttp.ClientResponse | None = None
        self.draining = False
        self.start_afresh()

    def start_afresh(self) -> None:
        self.id = f"{self.options.name}-{secrets.token_hex(4)}"
        self.lease_end = 0.0
        if self.stream:
            self.stream.close()
        for counter in list(self.counters.values()):
            self.stop(counter)

    def stop(self, counter: Counter) -> None:
        asyncio.gather(*(s.close(code=1012) for s in counter.sockets), return_exceptions=True)
        if self.counters.get(counter.actor) is counter and not counter.stopped:
            del self.counters[counter.actor]
        counter.stopped = True

    async def call(self, method: str, path: str, line: object = None, data: bytes = b"",
                   until: float = 0) -> tuple[int, bytes]:
        """Keeps to one gateway until it fails, and repeats up to the time `until`."""
        body = json.dumps(line).encode() + b"\n" + data if line is not None else None
        timeout = aiohttp.ClientTimeout(total=max(self.lease / 3, 1))
        while True:
            gateway = self.gateways[0]
            try:
                async with self.http.request(method, f"{gateway}/{path}", data=body,
                                             timeout=timeout) as reply:
                    status, answer = reply.status, await reply.read()
            except (aiohttp.ClientError, asyncio.TimeoutError) as cause:
                status, answer = 503, f"{gateway}: {cause!r}".encode()
            if status >= 500 and self.gateways[0] == gateway:
                self.gateways.rotate(-1)
            if status < 500 or now() >= until:
                return status, answer
            await asyncio.sleep(0.1)

    async def report(self, members: dict[str, object]) -> tuple[int, bytes]:
        return await self.call("PUT", f"workers/{self.id}", members | {"actors": len(self.counters)})

    async def keep_lease(self) -> None:
        """Duty 3. A renewal has no address, so it cannot register a dead ID anew."""
        o = self.options
        record = {"address": f"{o.host}:{o.port}", "pool": o.pool, "lease_ms": o.lease_ms,
                  "version": o.version, "weight": o.weight, "capacity": o.capacity}
        while True:
            sent, new = now(), self.lease_end == 0
            status, reply = await self.report(record if new else {})
            if status == 200:
                self.lease_end = sent + self.lease
                if new:
                    print(f"ready {self.id}", flush=True)
            elif status == 409:
                self.start_afresh()
            else:
                hint = {401: "; check RIVET_TOKEN", 404: "; check --api"}.get(status, "")
                print(f"no lease: {status} {reply!r}{hint}", file=sys.stderr)
            await asyncio.sleep(sent + (self.lease / 3 if status == 200 else 0.25) - now())

    async def take_over(self, me: str, actor: str, generation: int) -> tuple[int, bytes]:
        return await self.call("POST", f"state/{actor}?worker={me}&generation={generation}")

    async def take(self, me: str, actor: str, generation: int) -> None:
        """Duty 2. An actor that cannot run here is released, so that it goes elsewhere."""
        capacity = self.options.capacity
        if self.draining or (capacity and actor not in self.counters
                             and len(self.counters) + len(self.taking) > capacity):
            if now() < self.lease_end:
                await self.release(actor, generation)
            return
        status, answer = await self.take_over(me, actor, generation)
        if status == 200 and self.id == me:
            if actor in self.counters:
                self.stop(self.counters[actor])
            line, _, data = answer.partition(b"\n")
            head = json.loads(line)
            self.counters[actor] = Counter(actor, generation, head["ticket"], int(data or 0),
                                           has_pool=bool(head["actor"].get("pool")))
            if len(self.counters) == capacity:
                await self.report({})

    async def admit(self, worker: str, actor: str, generation: int) -> Counter:
        """Duty 1. Requests that bring a new generation share one take-over."""
        if worker != self.id:
            raise Refused
        if actor not in self.counters or self.counters[actor].generation < generation:
            if actor not in self.taking:
                self.taking[actor] = asyncio.create_task(self.take(self.id, actor, generation))
                self.taking[actor].add_done_callback(lambda _: self.taking.pop(actor))
            await asyncio.shield(self.taking[actor])
        if actor not in self.counters or self.counters[actor].generation != generation:
            raise Refused
        return self.counters[actor]

    async def add(self, counter: Counter, amount: int) -> int:
        """Every read and write comes through here. Those that wait share the next save."""
        if now() >= self.lease_end or counter.stopped:
            raise Refused
        count = counter.count = counter.count + amount
        mine = counter.changes = counter.changes + bool(amount)
        async with counter.lock:
            if counter.saved < mine:
                changes = counter.changes
                status, answer = await self.call(
                    "PUT", f"state/{counter.actor}", {"ticket": counter.ticket},
                    b"%d" % counter.count, until=self.lease_end)
                if status != 200:
                    self.stop(counter)
                    raise Lost(answer.decode())
                counter.ticket, counter.saved = json.loads(answer)["ticket"], changes
        if amount:
            news = [s.send_json({"count": count}) for s in counter.sockets]
            asyncio.gather(*news, return_exceptions=True)
        return count

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()  # to its end, even before a refusal
        try:
            headers = request.headers
            counter = await self.admit(headers["x-rivet-worker"], headers["x-rivet-actor"],
                                       int(headers["x-rivet-actor-generation"]))
            if request.path.startswith("/websocket"):
                return await self.serve_socket(request, counter)
            reply = await self.serve(request, body, counter)
        except Refused:
            return error(421, "wrong_worker", "this worker does not own the actor now")
        except Lost as cause:
            return error(502, "save_failed", f"the request may or may not have counted: {cause}")
        except (KeyError, TypeError, ValueError) as cause:
            return error(400, "invalid_request", repr(cause))
        print("ran", self.id, counter.actor, counter.generation, request.raw_path, flush=True)
        return reply

    async def serve(self, request: web.BaseRequest, body: bytes, counter: Counter) -> web.Response:
        match request.method, request.path.split("/")[1:]:
            case "POST", ["action", "increment"]:
                amount, *_ = json.loads(body)["args"] or [1]
                return web.json_response({"output": await self.add(counter, amount_of(amount))})
            case "POST", ["action", "getCount"]:
                return web.json_response({"output": await self.add(counter, 0)})
            case method, ["request", *_]:
                count = await self.add(counter, int(method == "POST"))
                return web.json_response(
                    {"count": count, "worker": self.id, "generation": counter.generation})
        return error(404, "action_not_found", "expected increment, getCount or /request/")

    async def serve_socket(self, request: web.BaseRequest, counter: Counter) -> web.StreamResponse:
        await self.add(counter, 0)  # a refusal must come before the handshake
        socket = web.WebSocketResponse(protocols=["rivet"])
        await socket.prepare(request)
        counter.sockets.add(socket)
        try:
            await socket.send_json({"count": await self.add(counter, 0)})
            async for message in socket:
                await self.add(counter, amount_of(json.loads(message.data)))
            await socket.close(code=1012)  # stop() ends the loop before it can send its own code
        except (Refused, Lost):
            await socket.close(code=1012)
        except (TypeError, ValueError):
            await socket.close(code=1003, message=b"expected a whole number")
        finally:
            counter.sockets.discard(socket)
        return socket

    async def release(self, actor: str, generation: int, heir: str | None = None) -> None:
        status, _ = await self.call("PUT", f"actors/{actor}?from={self.id}&generation={generation}",
                                    {"worker_id": heir}, until=now() + self.lease)
        if status == 409 and heir:
            await self.release(actor, generation)

    async def hand_over(self, counter: Counter, heir: str | None = None) -> None:
        if counter.stopped:
            return
        counter.stopped = True  # it stays in the table meanwhile, so that it is not taken again
        async with counter.lock:
            self.stop(counter)
        if not (self.draining and counter.has_pool):  # or else retiring frees it
            await self.release(counter.actor, counter.generation, heir)
        if self.counters.get(counter.actor) is counter:
            del self.counters[counter.actor]

    async def shed(self, keep: int, interval: float) -> None:
        """Those with the fewest sockets go first. One that has begun to leave is seen off."""
        counters = sorted((c for c in self.counters.values() if not c.stopped),
                          key=lambda c: len(c.sockets))
        for counter in counters[:max(len(counters) - keep, 0)]:
            await asyncio.shield(self.hand_over(counter))
            await asyncio.sleep(interval)

    async def running(self, actor: str) -> Counter | None:
        """A take-over that is under way may be older than the news, so it is waited for."""
        if actor in self.taking:
            await asyncio.shield(self.taking[actor])
        return self.counters.get(actor)

    async def recheck(self) -> None:
        """After a gap. Gaps that come before an actor's turn share its check."""
        while True:
            await asyncio.sleep(1)
            for actor in list(self.unchecked):
                self.unchecked.remove(actor)
                if counter := await self.running(actor):
                    status, _ = await self.take_over(self.id, actor, counter.generation)
                    if status in (409, 410):
                        self.stop(counter)
                    elif status >= 500:
                        self.unchecked.add(actor)

    async def obey(self, notice: dict[str, Any]) -> None:
        if "keep" in notice:
            if self.shedding:
                self.shedding.cancel()
            self.shedding = asyncio.create_task(self.shed(notice["keep"], notice["interval_ms"] / 1000))
        elif "to" in notice:
            with suppress(Refused):
                counter = await self.admit(self.id, notice["actor"], notice["generation"])
                await self.hand_over(counter, notice["to"])
        elif notice.get("destroyed"):
            held = await self.running(notice["actor"])
            if held and held.generation < notice["generation"]:
                self.stop(held)

    async def listen(self) -> None:
        """Hears of handovers and destructions. Opens the stream again if it ends or the ID changes."""
        timeout = aiohttp.ClientTimeout(sock_connect=5, sock_read=45)
        while True:
            with suppress(aiohttp.ClientError, asyncio.TimeoutError):
                async with self.http.get(f"{self.gateways[0]}/alarms/{self.id}", timeout=timeout) as reply:
                    if reply.status in (401, 403):
                        print("deaf to handovers and destructions: the token needs the scope alarms",
                              file=sys.stderr)
                        return
                    self.stream = reply
                    async for line in reply.content:
                        if line == b"event: gap\n":
                            self.unchecked.update(self.counters, self.taking)
                        elif line.startswith(b"data:"):
                            await self.obey(json.loads(line[5:]))
            await asyncio.sleep(0.2)

    async def drain(self, lease: asyncio.Task[None]) -> None:
        """Duty 4. An actor that gets a request meanwhile is released in take()."""
        await self.call("PUT", f"workers/{self.id}", {"state": "draining"}, until=now() + self.lease)
        self.draining = True
        await asyncio.gather(*self.taking.values())
        while self.counters:
            await asyncio.gather(*map(self.hand_over, list(self.counters.values())), asyncio.sleep(0.01))
        lease.cancel()
        self.lease_end = 0
        await asyncio.gather(*self.taking.values())
        await self.call("DELETE", f"workers/{self.id}", until=now() + self.lease)
        await asyncio.sleep(LINGER)


async def main(options: argparse.Namespace) -> None:
    terminated = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
    token = os.environ.get("RIVET_TOKEN", "").strip()
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as http:
        worker = Worker(options, http)
        runner = web.ServerRunner(web.Server(worker.handle))
        await runner.setup()
        await web.TCPSite(runner, options.host.strip("[]"), options.port).start()
        listening = asyncio.create_task(worker.listen())
        rechecking = asyncio.create_task(worker.recheck())
        lease = asyncio.create_task(worker.keep_lease())
        await terminated.wait()
        await worker.drain(lease)
        listening.cancel()
        rechecking.cancel()
        await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A worker that hosts counters.")
    parser.add_argument("--api", action="append", required=True, metavar="URL",
                        help="a gateway's rivet_api location; repeat it for others")
    parser.add_argument("--host", default="127.0.0.1", help="where gateways reach this worker")
    parser.add_argument("--port", type=int, default=7000)
    parser.add_argument("--name", default="counter", help="how its IDs begin")
    parser.add_argument("--pool", default="default")
    parser.add_argument("--version", type=int, help="rises with each deployment")
    parser.add_argument("--weight", type=int, help="its share of the pool's actors")
    parser.add_argument("--capacity", type=int, help="the most actors that it holds")
    parser.add_argument("--lease-ms", type=int, default=10000)
    asyncio.run(main(parser.parse_args()))
