"""Runs a step on a thread, and sleeps until the deadline that it returns or until woken."""

import threading
from collections.abc import Callable

from taskpanel.clock import Clock


class Scheduler:
    def __init__(self, name: str, clock: Clock) -> None:
        self._name, self._clock = name, clock
        self._woken = threading.Event()
        self._stopping = False
        self._thread: threading.Thread | None = None

    def start(
        self,
        step: Callable[[], float],
        close: Callable[[], None],
        crashed: Callable[[Exception], None],
    ) -> None:
        def run() -> None:
            try:
                while True:
                    self._woken.clear()
                    if self._stopping:
                        break
                    self._woken.wait(max(step() - self._clock.now(), 0.0))
            except Exception as error:
                crashed(error)
            finally:
                close()

        self._thread = threading.Thread(target=run, name=self._name, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()
