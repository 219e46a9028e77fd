"""Wires the daemon together, and sees it through start-up, reloads and shutdown."""

import gc
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

from streamdet import heap, logs
from streamdet.config.loading import needing_restart, search_settings, sharing_banks
from streamdet.config.schema import Config
from streamdet.daemon.evidence.keeper import EvidenceKeeper, Plan
from streamdet.daemon.gatekeeper import Gatekeeper
from streamdet.daemon.http import HttpServer, Request, Response
from streamdet.daemon.links import allowed_keys, output_spec
from streamdet.daemon.live.access import load_token
from streamdet.daemon.live.page import LivePage
from streamdet.daemon.metrics import Metrics, Status
from streamdet.daemon.output import OutputLink
from streamdet.daemon.publisher import Publisher
from streamdet.daemon.queue import FrameQueue
from streamdet.daemon.receiver import Receiver
from streamdet.daemon.streams import Setup
from streamdet.daemon.systemd import Notifier
from streamdet.daemon.wisdom import load_wisdom, save_wisdom
from streamdet.detection.tracks import Tracker
from streamdet.errors import InputError
from streamdet.logs import log
from streamdet.wire.formats import Parser
from streamdet.workers.processes import ProcessPool
from streamdet.workers.protocol import WorkerPool
from streamdet.workers.ray.pool import RayPool
from streamdet.workers.threads import ThreadPool

TICK_S = 0.05
UNDELIVERED = 3  # the exit status of a stop that left frames without a delivered result


class Daemon:
    """`load` reads the config: once now, and again for each reload."""

    def __init__(self, load: Callable[[], Config]) -> None:
        self._load = load
        with heap.loading():
            self.config = load()
        logs.configure(self.config.log.format, self.config.log.level)
        self.status = Status()
        self.queue = FrameQueue()
        self.pool = _make_pool(self.config)
        self.publisher = Publisher(self.queue, self.pool.stages)
        self._gate = Gatekeeper()
        self.receiver = Receiver(self._gate, self.queue)
        self.evidence = EvidenceKeeper()
        self.publisher.watchers += (self.evidence.see,)
        self.metrics = Metrics(
            self.status, self.receiver, self.queue, self.pool, self.publisher, self.evidence
        )
        self.http = HttpServer(
            self.config.http.listen,
            {"/metrics": self.metrics.serve, "/healthz": self._healthz, "/readyz": self._readyz},
        )
        self._page = LivePage(self.status, self.receiver, self.publisher)
        self._page_url = self._serve_page()
        self._systemd = Notifier()
        self._started: Future[None] = Future()
        self._reload_wanted = threading.Event()
        self._planner = threading.Thread(target=self._plan, name="planner", daemon=True)

    def _serve_page(self) -> str | None:
        """Add the live page's routes, and return the link that opens it."""
        config = self.config.http
        if config.live_page == "off":
            return None
        token = load_token(config.token_file) if config.live_page == "token" else None
        self.http.routes |= self._page.routes(token)
        return f"{self.http.url}/?token={token}" if token else f"{self.http.url}/"

    def run(self, signals: "SimpleQueue[int]") -> int:
        """Serve until SIGTERM or SIGINT comes out of `signals`. Returns the exit status."""
        # A scrape or a reload runs plain Python, and by default would hold up a frame for 5 ms
        # each time that it needs the interpreter back.
        sys.setswitchinterval(0.0005)
        parts = (self.http, self.receiver, self.publisher, self.evidence)
        threads = (*(part.thread for part in parts), self._planner)
        for thread in threads:
            thread.start()
        while (number := _next_signal(signals)) in (None, signal.SIGHUP):
            if number == signal.SIGHUP:
                self._reload_wanted.set()
            if self.status.phase == "starting" and self._started.done():
                self._started.result()  # raises what stopped the start
            dead = [thread.name for thread in threads if not thread.is_alive()]
            if (dead or not self.pool.alive) and not (
                self._started.done() and self._started.exception()
            ):
                log.error("the %s thread died; exiting", dead[0] if dead else "worker")
                self._stop(signals, drain_s=0)
                return 1
            self._tick()
        return 0 if self._stop(signals, self.config.drain_s) else UNDELIVERED

    def _tick(self) -> None:
        self.queue.expire()
        self._page.tend()
        trouble = self._trouble()
        if trouble and self.status.healthy:
            log.error("unhealthy: %s", trouble)
        self.status.healthy = trouble is None
        if trouble is None:
            self._systemd.alive()

    def _trouble(self) -> str | None:
        limit_s = self.config.stuck_after_s
        if self.pool.longest_busy_s > limit_s:
            return f"a worker has been on one frame for over {limit_s:g} s"
        if time.monotonic() - self.receiver.last_turn_at > max(limit_s, 5):
            return "the receiver is stuck"
        return None

    def _healthz(self, request: Request) -> Response:
        trouble = self._trouble()
        return Response(f"{trouble or 'ok'}\n".encode(), 503 if trouble else 200)

    def _readyz(self, request: Request) -> Response:
        phase = self.status.phase
        return Response(f"{phase}\n".encode(), 200 if phase == "ready" else 503)

    def _plan(self) -> None:
        """Start up, then reload on demand: slow work, kept off the thread that answers signals."""
        try:
            self._start()
        except Exception as error:
            self._started.set_exception(error)
            return
        self._started.set_result(None)
        while self._reload_wanted.wait():
            self._reload_wanted.clear()
            if self.status.phase == "ready":
                self._reload()

    def _start(self) -> None:
        config = self.config
        load_wisdom(config.wisdom)
        with heap.loading():
            setups, evidence = self._prepare(config)
        self.pool.start(self.queue, self.publisher)
        gc.collect()
        gc.freeze()  # or each full collection walks every library object while frames wait
        output = OutputLink(output_spec(config.output), allowed_keys(config.output), self._gate)
        self.publisher.format, self.publisher.link = config.output.format, output
        self.evidence.apply(evidence)
        self.receiver.apply(setups)
        inputs: dict[str, list[str]] = {name: [] for name in setups}
        for link, input in self.receiver.links.values():
            inputs[input.name].append(link.address)
        if self._page_url:
            log.info("live page: %s", self._page_url, extra={"fields": {"page": self._page_url}})
        if self.status.phase != "starting":
            return
        self.status.phase = "ready"
        log.info(
            "ready: %d worker(s); frames from %s; results at %s; HTTP at %s",
            self.pool.size,
            ", ".join(address for addresses in inputs.values() for address in addresses),
            output.address,
            self.http.url,
            extra={"fields": {"inputs": inputs, "output": output.address, "http": self.http.url}},
        )
        self._systemd.ready("running")

    def _prepare(self, config: Config) -> tuple[dict[str, Setup], dict[str, Plan]]:
        """Do everything slow that a config needs, without touching what is running."""
        settings = {entry.name: search_settings(config, entry.name) for entry in config.inputs}
        prepared = self.pool.prepare(settings)
        evidence = self.evidence.prepare(config.inputs, settings)
        save_wisdom(config.wisdom)
        # It imports a library on first use, which would hold up the frames behind that one.
        if any(entry.tracking for entry in config.inputs):
            Tracker()
        setups = {
            entry.name: Setup(
                entry,
                config.limits,
                Parser(entry.format, entry.name, config.limits.frame, entry.dtype, entry.shape),
                settings[entry.name],
                prepared[entry.name],
            )
            for entry in config.inputs
        }
        return setups, evidence

    def _reload(self) -> None:
        self._systemd.reloading()
        try:
            with heap.loading():
                config = sharing_banks(self.config, self._load())
                if keys := needing_restart(self.config, config):
                    raise InputError(f"a change to {', '.join(keys)} needs a restart")
                setups, evidence = self._prepare(config)
                self.receiver.apply(setups)
        except Exception as error:
            bug = not isinstance(error, InputError)
            log.error("reload failed, so the old config stays: %s", error, exc_info=bug)
            self.status.last_reload_successful = False
            self.status.failed_reloads += 1
        else:
            self.publisher.configure(config.output.format, allowed_keys(config.output))
            self.evidence.apply(evidence)
            self.config = config
            logs.configure(config.log.format, config.log.level)
            log.info("reloaded: inputs %s", ", ".join(repr(e.name) for e in config.inputs))
            self.status.last_reload_successful = True
            self.status.reloads += 1
        if self.status.phase == "ready":
            good = self.status.last_reload_successful
            self._systemd.ready("running" if good else "running the old config: reload failed")

    def _stop(self, signals: "SimpleQueue[int]", drain_s: float) -> bool:
        """Finish the frames in hand until the deadline or a second signal. False if any is left."""
        self.status.phase = "stopping"
        self._systemd.stopping()
        log.info("stopping")
        deadline = time.monotonic() + drain_s
        self.receiver.close_inputs(drain_s / 2)
        while not self._drained() and time.monotonic() < deadline:
            if _next_signal(signals) not in (None, signal.SIGHUP):
                deadline = 0
            self._tick()
        self.receiver.stop()
        left_s = deadline - time.monotonic()
        # One stalled subscriber must not hold up every restart. A `push` consumer is owed more.
        linger_s = min(left_s, 1) if self.config.output.socket == "pub" else left_s
        held, in_transit = self.publisher.close(max(linger_s, 0.2))
        self.pool.stop(0.2)
        self.evidence.stop(min(max(deadline - time.monotonic(), 0.2), 2))
        self._log_stop(held, in_transit)
        self.http.stop()
        # Ending the context is what sends the last results. It waits for every socket to close,
        # which one that a dead thread or an unfinished start-up holds never will.
        self._gate.socket.close(0)
        closer = threading.Thread(target=self._gate.context.term, daemon=True)
        closer.start()
        closer.join(max(deadline - time.monotonic(), 0.5))
        return not (held or in_transit)

    def _drained(self) -> bool:
        return not self.receiver.links and self.queue.empty and self.publisher.flushed

    def _log_stop(self, held: int, in_transit: int) -> None:
        if held or in_transit:
            sent = f", and up to {in_transit:,} results that were sent may not arrive"
            log.error("undelivered: %s frames were dropped%s", f"{held:,}", sent * bool(in_transit))
        totals = {
            name: sum(getattr(entry, name) for entry in self.receiver.totals.values())
            for name in ("received", "processed", "dropped")
        }
        summary = ", ".join(f"{count:,} {name}" for name, count in totals.items())
        unconfirmed = in_transit + sum(
            self.publisher.link.lost.values() if self.publisher.link else ()
        )
        if unconfirmed:
            summary += f"; consumers may have missed up to {unconfirmed:,} of the results"
        log.info(
            "stopped: frames %s", summary, extra={"fields": totals | {"unconfirmed": unconfirmed}}
        )


def _make_pool(config: Config) -> WorkerPool:
    if config.cluster:
        given = "workers" in config.model_fields_set
        return RayPool(config.cluster.ray, config.workers if given else None)
    return (ProcessPool if config.processes else ThreadPool)(config.workers)


def _next_signal(signals: "SimpleQueue[int]") -> int | None:
    with suppress(Empty):
        return signals.get(timeout=TICK_S)
    return None
