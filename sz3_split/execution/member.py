"""The loop that every thread, process or rank of a team runs."""

import contextlib
from collections.abc import Callable
from typing import Any

from sz3_split import buffers
from sz3_split.execution import messages, signals
from sz3_split.execution.actors import Call, Context, Outlet, Reader, Worker, Writer
from sz3_split.execution.job import Ledger
from sz3_split.execution.messages import COORDINATOR
from sz3_split.execution.scheduler import Scheduler
from sz3_split.execution.timeline import Timeline, now

Progress = Callable[[str, int, int], None]
"""Called with the activity, the items done and their total."""

# How long a signal may wait for its handler.
_PATIENCE = 0.1


class Member:
    """Answers every message first, and computes when there is none."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._transport = context.transport
        self._reader = Reader(context)
        self._writer = Writer(context)
        self._outlet = Outlet(context)
        self._worker = Worker(context, self._outlet)
        self._draining = False
        self._stopped = False
        self._handlers: dict[type, Callable[[Any], object]] = {
            Call: lambda call: call.function(),
            messages.Assign: self._worker.assign,
            messages.Fetch: self._reader.fetch,
            messages.Loaded: self._worker.loaded,
            messages.Offsets: self._worker.place,
            messages.Store: self._writer.store,
            messages.Stored: self._outlet.stored,
            messages.Drain: self._drain,
            messages.Finish: self._finish,
            messages.Failed: self._fail,
            messages.Stop: self._stop,
        }

    def run(self) -> None:
        try:
            self._loop()
        except BaseException as error:
            self._transport.send(COORDINATOR, messages.Failed(messages.travelling(error)))

    def _loop(self) -> None:
        context, member = self._context, self._transport.member
        with contextlib.ExitStack() as stack:
            stack.enter_context(buffers.recycling())
            # The handlers refer back to this member, and would keep its files and buffers alive.
            stack.callback(self._handlers.clear)
            if member in context.team.workers:
                working = context.job.working(context.team.local_ranks[member])
                context.own_job = stack.enter_context(working)
            stack.callback(self._reader.helper.close)
            stack.callback(self._writer.helper.close)
            while not self._stopped:
                signals.deliver()
                self._step()

    def _step(self) -> None:
        transport = self._transport
        self._reader.advance()
        if self._draining and not self._outlet.unstored_bytes:
            self._draining = False
            transport.send(COORDINATOR, messages.Drained())

        event = transport.receive(0, has_room=self._writer.has_room)
        if event is None:
            exchanging = transport.needs_attention
            if self._worker.ready and not exchanging:
                self._worker.compute()
                return
            start = now()
            event = transport.receive(_PATIENCE, has_room=self._writer.has_room)
            self._context.recorder.record_idle("exchange" if exchanging else "wait", start)
        if event is not None:
            self._handlers[type(event)](event)

    def _drain(self, _: messages.Drain) -> None:
        self._draining = True

    def _finish(self, _: messages.Finish) -> None:
        # A copy, because this member goes on waiting, and recording that, until it is stopped.
        def answer() -> None:
            recorder, own_job = self._context.recorder, self._context.own_job
            finished = messages.Finished(
                self._transport.member, recorder.copy(), own_job.remarks(), own_job.conclusion()
            )
            self._transport.send(COORDINATOR, finished)

        self._writer.finish(answer)

    def _fail(self, failed: messages.Failed) -> None:
        raise failed.error

    def _stop(self, _: messages.Stop) -> None:
        self._stopped = True


class Coordinator(Member):
    """Member 0, which also runs the scheduler. Its `run` raises the first failure of any member."""

    def __init__(
        self, context: Context, ledger: Ledger[Any], timeline: Timeline, progress: Progress
    ) -> None:
        super().__init__(context)
        self._ledger, self._timeline, self._progress = ledger, timeline, progress
        self._scheduler = Scheduler(ledger, context.team.workers, self._transport.send, context.job)
        self._awaited = 0
        self._will_dispatch = False
        self._handlers[messages.Done] = self._done
        self._handlers[messages.Drained] = self._drained
        self._handlers[messages.Finished] = self._finished

    def run(self) -> None:
        try:
            for extent in self._ledger.opening:
                self._outlet.store(extent)
            self._dispatch()
            self._loop()
        finally:
            self._tell_all(messages.Stop())

    def _done(self, done: messages.Done) -> None:
        self._scheduler.receive(done)
        self._dispatch_soon()

    def _dispatch_soon(self) -> None:
        """After the messages that are already waiting."""
        if not self._will_dispatch:
            self._will_dispatch = True
            self._transport.post(Call(self._dispatch))

    def _dispatch(self) -> None:
        self._will_dispatch = False
        if self._scheduler.dispatch():
            self._dispatch_soon()
        ledger = self._ledger
        total = ledger.others_done + len(ledger.items) + ledger.others_to_come
        self._progress(ledger.activity, ledger.others_done + self._scheduler.recorded, total)
        if self._scheduler.done:
            for extent in ledger.closing():
                self._outlet.store(extent)
            self._tell_all(messages.Drain())

    def _drained(self, _: messages.Drained) -> None:
        self._awaited -= 1
        if not self._awaited:
            self._tell_all(messages.Finish())

    def _finished(self, answer: messages.Finished) -> None:
        role = self._context.team.role(answer.member)
        self._timeline.add(answer.member, role, self._ledger.activity, answer.recorder)
        self._timeline.remarks |= answer.remarks
        if answer.conclusion is not None:
            self._ledger.conclude(answer.conclusion)
        self._awaited -= 1
        self._stopped = not self._awaited

    def _tell_all(self, message: object) -> None:
        self._awaited = self._context.team.size
        for member in range(self._context.team.size):
            self._transport.send(member, message)
