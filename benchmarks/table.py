"""Samples as rows of one Markdown table, each judged against its target."""

from collections.abc import Sequence
from statistics import median, quantiles

Samples = Sequence[float]
Verdict = tuple[str, bool | None]
"""What was compared, and whether the target holds if there is one."""


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 or not value else f"{value:.{1 if value >= 3 else 2}f}"


def ratio(ours: Samples, theirs: Samples | None, name: str, most: float | None) -> Verdict:
    if not theirs:
        return "", None
    found = median(ours) / median(theirs)
    target = f", target {most}×" if most else ""
    return f"{found:.2f}× {name}{target}", found <= most if most else None


def median_within(samples: Samples, most: float | None) -> Verdict:
    return (f"target {most}", median(samples) <= most) if most else ("", None)


def worst_within(samples: Samples, most: float) -> Verdict:
    return f"worst {_figure(max(samples))}, target {most}", max(samples) <= most


class Table:
    def __init__(self) -> None:
        self._rows = ["| What | p50 | p95 | Against the target | Met |", "|---|--:|--:|---|---|"]

    def add(self, what: str, samples: Samples, verdict: Verdict = ("", None)) -> None:
        p50 = p95 = ""
        if samples:
            p50 = _figure(median(samples))
            p95 = _figure(quantiles(samples, n=20, method="inclusive")[-1])
        met = {True: "yes", False: "**no**", None: ""}[verdict[1]]
        self._rows.append(f"| {what} | {p50} | {p95} | {verdict[0]} | {met} |")

    def __str__(self) -> str:
        return "\n".join(self._rows)
