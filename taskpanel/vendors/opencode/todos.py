"""A session's plan. The stored one is the truth, and the calls before it give steps their ages."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from taskpanel.agents.plans import Plan, PlanSource, current_run
from taskpanel.vendors.opencode.opening import Freshness, open_store
from taskpanel.vendors.opencode.store import plan_of


class TodoSource(PlanSource):
    def __init__(self, path: Path, session: str) -> None:
        super().__init__(path)
        self._session = session
        self._freshness = Freshness(path)
        self._last = Plan((), 0.0)

    def concerns(self, name: str) -> bool:
        return name in (self.path.name, f"{self.path.name}-wal")

    def names(self) -> list[str]:
        self._freshness.forget()
        return super().names()

    def new_plans(self) -> Sequence[Plan]:
        if not self._freshness.take_news():
            return []
        if not self.path.exists():
            self._last = Plan((), 0.0)
            raise FileNotFoundError(self.path)
        plans = self._read()
        self.problems.clear()
        return plans

    def _read(self) -> list[Plan]:
        with open_store(self.path) as store:
            now, last = store.plan(self._session), self._last
            if [*now.steps] == [*last.steps]:
                return []
            calls = store.plan_calls(self._session) if now.steps else ()
            earlier = takewhile(lambda plan: plan.at > last.at, filter(None, map(plan_of, calls)))
            plans = current_run(earlier)
        self._last = now
        # A call is recorded as completed just after its plan is stored.
        return plans if plans and plans[-1].steps == now.steps else [*plans, now]
