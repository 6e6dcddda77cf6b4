"""Monkeypatches that can be undone even when other libraries patch the same attribute."""

from __future__ import annotations

import contextlib

_pending_undos: list[Patch] = []  # undone, but a later patch still covers and calls them


class Patch:
    """Sets `target.name` to `replacement` until `undo` is called.

    The replacement must go on working after `undo`, because a later patch may still call it.
    """

    def __init__(self, target: object, name: str, replacement: object) -> None:
        self._target, self._name, self._replacement = target, name, replacement
        self._original = getattr(target, name)
        was_own = self._is_own()
        setattr(target, name, replacement)
        self._hides_class_attribute = self._is_own() and not was_own

    def undo(self) -> None:
        """Restore the original. If another patch covers this one, a later `undo` restores it."""
        _pending_undos.append(self)
        while patch := next((patch for patch in _pending_undos if patch._is_on_top()), None):
            with contextlib.suppress(ValueError):  # another thread was first
                _pending_undos.remove(patch)
                patch._restore()

    def _restore(self) -> None:
        if self._hides_class_attribute:
            delattr(self._target, self._name)
        else:
            setattr(self._target, self._name, self._original)

    def _is_own(self) -> bool:
        return hasattr(self._target, "__dict__") and self._name in vars(self._target)

    def _is_on_top(self) -> bool:
        return getattr(self._target, self._name) is self._replacement
