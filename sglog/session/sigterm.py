"""Acting on SIGTERM without changing what it then does to the process."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from types import FrameType

_FLUSH_SECONDS = 30.0
_MAIN_THREAD_SECONDS = 2.0


class SigtermHook:
    """Always calls `flush`. If no other handler decides what follows, calls `close` and dies."""

    def __init__(self, flush: Callable[[], None], close: Callable[[], None]) -> None:
        self._flush, self._close = flush, close
        self._handled = threading.Event()
        self._deferring = 0
        self._is_pending = False
        self._previous = signal.signal(signal.SIGTERM, self._handle)
        self._sockets: tuple[socket.socket, ...] = ()
        if self._previous == signal.SIG_DFL and os.name == "posix":
            self._start_watchdog()

    @classmethod
    def install(cls, flush: Callable[[], None], close: Callable[[], None]) -> SigtermHook | None:
        # None is a handler written in C, which could not be called or put back.
        if cls.on_main_thread() and signal.getsignal(signal.SIGTERM) not in (signal.SIG_IGN, None):
            return cls(flush, close)
        return None

    @staticmethod
    def on_main_thread() -> bool:
        return threading.current_thread() is threading.main_thread()

    @staticmethod
    @contextlib.contextmanager
    def deferred(hook: SigtermHook | None) -> Iterator[None]:
        if hook is None:
            yield
            return
        hook._deferring += 1
        try:
            yield
        finally:
            hook._deferring -= 1
            if hook._is_pending and not hook._deferring:
                hook._close_and_die()

    def remove(self, in_child: bool = False) -> bool:
        """Put back what was there. Only the main thread can."""
        if not in_child and not self.on_main_thread():
            return False
        if self._is_installed():
            signal.signal(signal.SIGTERM, self._previous)
        if self._sockets:
            current = signal.set_wakeup_fd(-1)
            if current != self._sockets[1].fileno():
                signal.set_wakeup_fd(current)
            self._sockets[1].close()
        return True

    def _is_installed(self) -> bool:
        return signal.getsignal(signal.SIGTERM) == self._handle

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._handled.set()
        is_flushed = self._deferring > 0 or self._flush_in_time()
        if callable(self._previous):
            self._previous(number, frame)
        elif not self._is_installed():
            pass  # a later handler, such as Lightning's, called this one and stops in its own way
        elif self._deferring:
            self._is_pending = True
        elif is_flushed:
            self._close_and_die()
        else:
            _die()

    def _flush_in_time(self) -> bool:
        """The interrupted code may hold a lock that the writer needs."""
        thread = threading.Thread(target=self._flush, name="sglog-sigterm", daemon=True)
        with contextlib.suppress(RuntimeError):  # no new threads while the interpreter ends
            thread.start()
            thread.join(_FLUSH_SECONDS)
        return not thread.is_alive()

    def _close_and_die(self) -> None:
        self._deferring += 1  # launchers often send the signal twice
        try:
            self._close()
        finally:
            _die()

    def _start_watchdog(self) -> None:
        """Python runs a handler only when the main thread is back from native code.

        One that is stuck in a collective never is, and SIGTERM would no longer end the process.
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

    def _watch(self, reader: socket.socket) -> None:
        with reader:
            reader.settimeout(None)
            while numbers := reader.recv(64):
                if signal.SIGTERM not in numbers:
                    continue
                if not self._is_installed():  # a later handler has taken over
                    self._flush()
                elif not self._handled.wait(_MAIN_THREAD_SECONDS):
                    self._handle(signal.SIGTERM, None)


def _die() -> None:
    if SigtermHook.on_main_thread():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    else:
        import ctypes

        ctypes.pythonapi.PyOS_setsig(int(signal.SIGTERM), None)
    signal.raise_signal(signal.SIGTERM)
    os._exit(128 + signal.SIGTERM)  # process 1 of a container is immune to the default action
