"""Makes threads take turns, and keeps a signal's handler from cutting a change in half."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, which are slow
import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from driftline.core.errors import DriftlineError

T = TypeVar("T")

_TIMEOUT = getattr(signal, "SIGALRM", None)
_SIGNALS = [int(number) for number in (signal.SIGINT, signal.SIGTERM, _TIMEOUT) if number]


class Guard:
    """Inside `with`, signals wait for the end, where their handlers may well save the state.

    Those that are there to raise, Ctrl-C and a timeout, only wait for `deliver`. A second Ctrl-C
    does not wait at all.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._depth = 0  # how often the main thread holds the lock
        self._handlers: dict[int, Callable[..., Any]] = {}
        self._deferred: dict[int, Any] = {}  # signal: frame
        self._is_interruptible = self._is_handling = False
        self._raised: BaseException | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Guard, ()

    def __enter__(self) -> None:
        if threading.get_ident() != threading.main_thread().ident:  # only that one gets signals
            self._lock.acquire()
            return
        if self._is_handling:
            raise DriftlineError("this signal's handler has interrupted a call; raise instead")
        try:
            # The signals first: a handler that raised just after `acquire` would keep it locked.
            for number in () if self._depth else _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _signal.signal(number, self._defer)
            self._lock.acquire()
        except BaseException:
            if not self._depth:
                self._restore()
            raise
        self._depth += 1

    def __exit__(self, *error: object) -> None:
        is_outermost, self._depth = self._depth == 1, max(self._depth - 1, 0)
        self._lock.release()
        if is_outermost:
            try:
                self._restore()
            except BaseException:  # perhaps from a handler that is back already
                self._restore()
                raise

    def deliver(self) -> None:
        """Raise what a waiting Ctrl-C or timeout would. Call it where the state is whole."""
        if self._deferred and self._depth:
            for number in list(filter(self._is_urgent, self._deferred)):
                self._handle(number, self._deferred.pop(number))

    def interruptibly(self, work: Callable[[], T]) -> T:
        """For long work that changes nothing. What a handler raises, `work` cannot swallow."""
        if not self._depth:
            return work()
        self._raised, self._is_interruptible = None, True
        try:
            self.deliver()
            result = work()
        finally:
            self._is_interruptible = False
        if self._raised is not None:
            raise self._raised
        return result

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
        handlers, deferred, self._handlers, self._deferred = self._handlers, self._deferred, {}, {}
        for number, frame in deferred.items():
            handlers[number](number, frame)

    def _is_urgent(self, number: int) -> bool:
        return number == _TIMEOUT or self._handlers[number] is signal.default_int_handler

    def _defer(self, number: int, frame: Any) -> None:
        is_again = number == signal.SIGINT and number in self._deferred
        if is_again or (self._is_interruptible and self._is_urgent(number)):
            self._deferred.pop(number, None)
            self._handle(number, frame)
        else:
            self._deferred[number] = frame

    def _handle(self, number: int, frame: Any) -> None:
        self._is_handling = True
        try:
            self._handlers[number](number, frame)
        except BaseException as error:
            self._raised = error
            raise
        finally:
            self._is_handling = False
