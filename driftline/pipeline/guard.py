"""Makes threads take turns, and keeps a signal's handler from cutting a change in half."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, which take 5 µs
import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# Their handlers commonly raise: Ctrl-C, an exit on SIGTERM, a timeout.
_SIGNALS = [int(getattr(signal, n)) for n in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, n)]


class Guard:
    """Inside `with`, a signal waits for `deliver` or the end. A second one does not wait."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._depth = 0
        self._handlers: dict[int, Callable[..., Any]] = {}
        self._deferred: tuple[int, Any] | None = None
        self._is_interruptible = False
        self._raised: BaseException | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Guard, ()

    def __enter__(self) -> None:
        self.lock.acquire()
        self._depth += 1
        try:
            if self._depth == 1 and threading.get_ident() == threading.main_thread().ident:
                for number in _SIGNALS:
                    if callable(handler := _signal.getsignal(number)):
                        self._handlers[number] = handler
                        _signal.signal(number, self._defer)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        try:
            self._depth -= 1
            if not self._depth and self._handlers:
                try:
                    for number, handler in self._handlers.items():
                        _signal.signal(number, handler)
                    self.deliver()
                finally:
                    self._handlers = {}
        finally:
            self.lock.release()

    def deliver(self) -> None:
        """Run the handler of a signal that waits. Call it where the state is whole."""
        if self._deferred is not None:
            (number, frame), self._deferred = self._deferred, None
            self._handlers[number](number, frame)

    def interruptibly(self, work: Callable[[], T]) -> T:
        """For long work that changes nothing. What a handler raises, `work` cannot swallow."""
        self._raised, self._is_interruptible = None, True
        try:
            self.deliver()
            result = work()
        finally:
            self._is_interruptible = False
        if self._raised is not None:
            raise self._raised
        return result

    def _defer(self, number: int, frame: Any) -> None:
        if self._deferred is None and not self._is_interruptible:
            self._deferred = number, frame
            return
        try:
            self._handlers[number](number, frame)
        except BaseException as error:
            self._raised, self._deferred = error, None
            raise
