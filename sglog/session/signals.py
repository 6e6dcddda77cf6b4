"""Saving the runs when a signal ends the process, without changing what the signal does to it."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

# What terminals, launchers and schedulers send besides SIGTERM. Each kills by default, but a
# program may give it any other meaning, so it is handled only while nobody else handles it.
_OTHER_SIGNALS = ("SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU")
_FLUSH_SECONDS = 30.0
_MAIN_THREAD_SECONDS = 2.0
_REINSTALLED = b"\0"  # sent to the watchdog among the signal numbers; no signal is 0


class SignalHook:
    """Installs the signal handlers that save the open runs.

    SIGTERM always calls `flush`. A signal is "fatal" if it would kill the process without sglog: it
    calls `flush` and `close`, and then kills the process with that same signal. `begin_shutdown`
    comes before those, even while the signal is deferred, and must not wait for anything.
    """

    def __init__(
        self,
        flush: Callable[[], None],
        close: Callable[[], None],
        begin_shutdown: Callable[[], None],
    ) -> None:
        self._flush, self._close, self._begin_shutdown = flush, close, begin_shutdown
        self._handlers: dict[int, _Handler] = {}
        self._fatal_signal: int | None = None
        self._deferring = 0
        self._sockets: tuple[socket.socket, ...] = ()

    def install(self) -> None:
        """Handle SIGTERM, and the other signals that have no handler.

        Call it on the main thread. It is safe to call again.
        """
        # Process 1 of a container ignores a signal that has no handler.
        others = _OTHER_SIGNALS if os.name == "posix" and os.getpid() != 1 else ()
        for number in (signal.SIGTERM, *(signal.Signals[name] for name in others)):
            current = signal.getsignal(number)
            if isinstance(current, _Handler):
                if current is self._handlers.get(number):
                    continue
                current = current.replaced  # an earlier logger's, which someone has put back
            elif number != signal.SIGTERM and _native_handler(number):
                continue
            # None is a handler written in C, which could not be called or put back.
            can_chain = number == signal.SIGTERM and number not in self._handlers
            if current is signal.SIG_DFL or (can_chain and callable(current)):
                self._handlers[number] = _Handler(self, number, current)
        if os.name == "posix" and not self._sockets and any(map(self._is_fatal, self._handlers)):
            self._start_watchdog()

    def remove(self) -> None:
        """Restore the earlier handlers, unless a later one took over. Needs the main thread."""
        for number in self._handlers:
            current = signal.getsignal(number)
            if isinstance(current, _Handler) and current.native == _native_handler(number):
                signal.signal(number, current.replaced)
        if self._sockets:
            descriptor = signal.set_wakeup_fd(-1)
            if descriptor != self._sockets[1].fileno():
                signal.set_wakeup_fd(descriptor)
            self._sockets[1].close()

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """Return a context manager that postpones a fatal signal until its block has ended."""
        self._deferring += 1
        try:
            yield
        finally:
            self._deferring -= 1
            if self._fatal_signal is not None and not self._deferring:
                self._close_and_die(self._fatal_signal)

    def handle(self, handler: _Handler, frame: FrameType | None) -> None:
        """React to a signal: close the runs and die if it is fatal, else only flush on SIGTERM.

        When it is not fatal, the program has a handler of its own, which stops it in its own way.
        That one either called this handler, or was replaced by it and is called from here.
        """
        number = handler.number
        if handler.is_fatal():
            if self._fatal_signal is not None:  # launchers often send a signal twice
                return
            self._fatal_signal = number
            self._begin_shutdown()
            if self._deferring:
                return
            if self._flush_in_time():
                self._close_and_die(number)
            _die(number)
        elif number == signal.SIGTERM:
            if not self._deferring:
                self._flush_in_time()
            if callable(handler.replaced):
                handler.replaced(number, frame)

    def _is_fatal(self, number: int) -> bool:
        return number in self._handlers and self._handlers[number].is_fatal()

    def _flush_in_time(self) -> bool:
        """Flush on another thread with a timeout, and return whether the flush ended.

        The code that the signal interrupted may hold a lock that the writer needs.
        """
        thread = threading.Thread(target=self._flush, name="sglog-signal", daemon=True)
        with contextlib.suppress(RuntimeError):  # no new threads while the interpreter ends
            thread.start()
            thread.join(_FLUSH_SECONDS)
        return not thread.is_alive()

    def _close_and_die(self, number: int) -> None:
        self._deferring += 1  # so that the first run to close does not end the process
        try:
            self._close()
        finally:
            _die(number)

    def _start_watchdog(self) -> None:
        """Start a thread that handles a fatal signal if the main thread does not.

        Python runs a handler only when the main thread is back from native code. One that is stuck
        in a collective never is, and a signal would no longer end the process.
        """
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        if (taken := signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(taken)  # an event loop uses it, so do without a watchdog
            reader.close()
            writer.close()
            return
        self._sockets = (reader, writer)
        threading.Thread(None, self._watch, "sglog-watchdog", (reader,), daemon=True).start()

    def report_reinstalled(self) -> None:
        """Tell the watchdog that our handler is back, and that earlier signals went to another."""
        for writer in self._sockets[1:]:
            with contextlib.suppress(OSError):  # it is closed once the hook is removed
                writer.send(_REINSTALLED)

    def _watch(self, reader: socket.socket) -> None:
        """Run the watchdog. Python writes the number of each signal to the socket as it arrives."""
        with reader:
            reader.settimeout(None)
            while numbers := reader.recv(4096):
                fatal = list(filter(self._is_fatal, numbers.rpartition(_REINSTALLED)[2]))
                terminate = self._handlers.get(signal.SIGTERM)
                if signal.SIGTERM in numbers and terminate and signal.SIGTERM not in fatal:
                    self._flush_in_time()  # another handler has it, and may not call ours
                if fatal:
                    time.sleep(_MAIN_THREAD_SECONDS)
                    if _REINSTALLED not in _peek(reader) and self._is_fatal(fatal[0]):
                        self.handle(self._handlers[fatal[0]], None)


class _Handler:
    """sglog's handler for one signal. Creating it installs it in place of `replaced`."""

    def __init__(self, hook: SignalHook, number: int, replaced: Any) -> None:
        self._hook, self.number, self.replaced = hook, number, replaced
        signal.signal(number, self)
        self.native = _native_handler(number)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._hook.handle(self, frame)

    def is_fatal(self) -> bool:
        """Return whether the signal would now kill the process, if it were not for this handler."""
        return self.replaced is signal.SIG_DFL and signal.getsignal(self.number) is self

    def __eq__(self, other: object) -> bool:
        """Compare equal to `SIG_DFL`, so that other libraries find the signal unhandled.

        Lightning requeues a SLURM job only then. SIGTERM is the exception, because there Lightning
        chains to the handler that it finds.
        """
        return other is self or (other is signal.SIG_DFL and self.number != signal.SIGTERM)

    __hash__ = object.__hash__

    def __int__(self) -> int:
        """Detect that this handler is being installed again, and refuse the conversion.

        `signal.signal` tries `int(handler)`, and that is the only sign of it. A one-shot handler
        puts this one back at once, and the watchdog must not take its signal for ours.
        """
        self._hook.report_reinstalled()
        raise TypeError("a signal handler is not a number")


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _peek(reader: socket.socket) -> bytes:
    try:
        return reader.recv(2**16, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except BlockingIOError:
        return b""


def _native_handler(number: int) -> int | None:
    """Return the address of the operating system's handler, or None for the default action.

    `signal.getsignal` does not know of one that C code has set, as `faulthandler.register` does.
    """
    try:
        import ctypes

        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)
        address: int | None = prototype(("PyOS_getsig", ctypes.pythonapi))(number)
    except (AttributeError, ImportError):  # a Python without ctypes, or a static one
        return None
    return address


def _die(number: int) -> None:
    """End the process by the signal's default action, from any thread."""
    if on_main_thread():
        signal.signal(number, signal.SIG_DFL)
    else:
        import ctypes

        ctypes.pythonapi.PyOS_setsig(int(number), None)
    signal.raise_signal(number)
    os._exit(128 + number)  # process 1 of a container is immune to the default action
