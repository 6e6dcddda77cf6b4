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
_REINSTALLED = b"\0"  # to the watchdog, among the numbers of signals


class SignalHook:
    """Calls `flush` on SIGTERM. On a signal that would kill, also calls `close`, and then dies."""

    def __init__(self, flush: Callable[[], None], close: Callable[[], None]) -> None:
        self._flush, self._close = flush, close
        self._handlers: dict[int, _Handler] = {}
        self._fatal_signal: int | None = None
        self._deferring = 0
        self._sockets: tuple[socket.socket, ...] = ()

    def install(self) -> None:
        """Take the signals that are free. Only for the main thread, and safe to repeat."""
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
        """Put back what was there, unless a later handler has taken over. For the main thread."""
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
        """A block that a fatal signal waits for."""
        self._deferring += 1
        try:
            yield
        finally:
            self._deferring -= 1
            if self._fatal_signal is not None and not self._deferring:
                self._close_and_die(self._fatal_signal)

    def handle(self, handler: _Handler, frame: FrameType | None) -> None:
        """Unless it is fatal, a later handler called this one, and stops in its own way."""
        number = handler.number
        if handler.is_fatal():
            if self._fatal_signal is not None:  # launchers often send a signal twice
                return
            self._fatal_signal = number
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
        """The interrupted code may hold a lock that the writer needs."""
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
        """Python runs a handler only when the main thread is back from native code.

        One that is stuck in a collective never is, and a signal would no longer end the process.
        """
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        if (taken := signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(taken)  # an event loop's
            reader.close()
            writer.close()
            return
        self._sockets = (reader, writer)
        threading.Thread(None, self._watch, "sglog-watchdog", (reader,), daemon=True).start()

    def report_reinstalled(self) -> None:
        """Tell the watchdog that the signals so far have met another handler."""
        for writer in self._sockets[1:]:
            with contextlib.suppress(OSError):  # it is closed once the hook is removed
                writer.send(_REINSTALLED)

    def _watch(self, reader: socket.socket) -> None:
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
    """The handler of one signal. Making it installs it."""

    def __init__(self, hook: SignalHook, number: int, replaced: Any) -> None:
        self._hook, self.number, self.replaced = hook, number, replaced
        signal.signal(number, self)
        self.native = _native_handler(number)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._hook.handle(self, frame)

    def is_fatal(self) -> bool:
        """Whether the signal would now kill the process, if it were not for this handler."""
        return self.replaced is signal.SIG_DFL and signal.getsignal(self.number) is self

    def __eq__(self, other: object) -> bool:
        """Equal to `SIG_DFL`, which it stands in for, so that libraries find the signal free.

        Lightning requeues a SLURM job only then. It chains to a handler of SIGTERM instead.
        """
        return other is self or (other is signal.SIG_DFL and self.number != signal.SIGTERM)

    __hash__ = object.__hash__

    def __int__(self) -> int:
        """Not a number, but `signal.signal` asks: the one sign that this handler is put back.

        A one-shot handler does that at once, and the watchdog must not take its signal for ours.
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
    """The address of the system's handler, or None for the default action.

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
    if on_main_thread():
        signal.signal(number, signal.SIG_DFL)
    else:
        import ctypes

        ctypes.pythonapi.PyOS_setsig(int(number), None)
    signal.raise_signal(number)
    os._exit(128 + number)  # process 1 of a container is immune to the default action
