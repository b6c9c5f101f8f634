"""Runs the measures and prints one table."""

import argparse
import os
import shlex
import sys
import tempfile
from functools import cache
from pathlib import Path

from benchmarks import importing, many_agents, previewing, prompts, remotes, ticking, work
from benchmarks.extremes import large_diff, long_transcripts, many_lists, tangles
from benchmarks.fleet import CURRENT_TASK, Fleet
from benchmarks.many_agents import BOARD, Start
from benchmarks.measures import FIRST_TASK, at_rest, start_ms, storm, write_to_screen_ms
from benchmarks.stage import FLOOR, PANEL, Stage
from benchmarks.table import Table, median_within, ratio, worst_within
from tests.support.terminal import TASKPANEL

SMALL, LARGE = 20, 10_000
PARTS = (
    "latency",
    "ticks",
    "work",
    "prompt",
    "storm",
    "start",
    "rest",
    "commands",
    "board",
    "preview",
    "remotes",
    "review",
    "history",
    "extremes",
)
_CLEARED_VARIABLES = (
    *("ANTHROPIC_", "CLAUDE_", "CODEX_", "COPILOT_", "GEMINI_", "OPENCODE_", "PI_"),
    *("TASKPANEL_", "XDG_", "TMUX"),
)
_IMPORTERS = {"ccusage": ["daily", "--json", "--offline"], "agentsview": ["sync"]}
_VIEWS = {"a search": "/mark\r", "the team view": "t", "the dependency view": "d"}
_IN_A_PROJECT = {
    "`status`": ([TASKPANEL, "status"], "2/8"),
    "A bare panel's start": ([TASKPANEL], CURRENT_TASK),
}


class Bench:
    def __init__(self, scratch: Path, options: argparse.Namespace) -> None:
        self.table = Table()
        self._scratch = scratch
        self._sizes: list[int] = options.sizes
        self._peer: str | None = options.peer
        self._agent: str | None = options.agent
        self._samples: int = options.samples
        self._scale: int = options.scale
        self._home: Path | None = options.home
        self._importers = {
            name: [*shlex.split(command), *arguments]
            for name, arguments in _IMPORTERS.items()
            if (command := getattr(options, name))
        }
        self._stage = cache(lambda size, running: Stage(scratch, size, running))

    def latency(self) -> None:
        for size in self._sizes:
            stage, peer = self._stage(size, 3), None
            ours = write_to_screen_ms(stage, PANEL, self._samples)
            if self._peer and size <= LARGE:
                peer = write_to_screen_ms(stage, ["sh", "-c", self._peer], self._samples)
                self.table.add(f"Write to screen, {size:,} tasks, the peer (ms)", peer)
            verdict = ratio(ours, peer, "the peer", {SMALL: 0.5, LARGE: 0.15}.get(size))
            self.table.add(f"Write to screen, {size:,} tasks (ms)", ours, verdict)
            for view, keys in _VIEWS.items() if size >= LARGE else ():
                in_view = write_to_screen_ms(stage, PANEL, self._samples // 2, keys)
                verdict = ratio(in_view, ours, "the plain list", 3)
                self.table.add(f"The same, in {view} (ms)", in_view, verdict)
            if size == self._sizes[0]:
                with Fleet(self._scratch, 3 * self._scale) as fleet:
                    waits = many_agents.wait_to_screen_ms(fleet, self._samples)
                    checks = many_agents.check_to_screen_ms(fleet, self._samples // 2)
                self.table.add("A check's result to screen (ms)", checks, worst_within(checks, 300))
                what = f"An agent of {fleet.agents} starts to wait, to screen (ms)"
                self.table.add(what, waits, ratio(waits, ours, "a task's write", 2))

    def ticks(self) -> None:
        for what, samples in ticking.tick_to_screen_ms(self._scratch, self._samples // 4).items():
            self.table.add(what, samples, worst_within(samples, 300))

    def work(self) -> None:
        add, count = self.table.add, self._samples // 4
        short, long = (work.five_turns_cpu_ms(self._scratch, n, count) for n in work.TURNS)
        what = f"Five turns after {work.TURNS[1]:,} that failed (ms of CPU)"
        add(what, long, ratio(long, short, f"after {work.TURNS[0]}", 1.5))
        changes, keys = work.script_to_screen_ms(self._scratch, count)
        what = f"A script's change to screen, {work.FILES:,} files (ms)"
        add(what, changes, worst_within(changes, 500))
        add("The same: a key to screen, while git runs (ms)", keys, worst_within(keys, 50))

    def prompt(self) -> None:
        if self._agent:
            later = prompts.after_the_prompt_ms(self._scratch, self._agent, self._samples // 2)
            self.table.add('"Needs you", after Claude Code\'s own prompt (ms)', later)

    def storm(self) -> None:
        for size in self._sizes:
            behind, keys, rate, is_exact = storm(self._stage(size, 12))
            what = f"{rate:.0f} writes/s, {size:,} tasks"
            self.table.add(f"{what}: screen behind (ms)", behind, worst_within(behind, 150))
            self.table.add(f"{what}: key to screen (ms)", keys, worst_within(keys, 50))
            self.table.add(f"{what}: final state", [], ("exact" if is_exact else "wrong", is_exact))

    def start(self) -> None:
        smallest = self._stage(self._sizes[0], 3)
        runs = [(smallest, FLOOR, "ready")]
        runs += [(self._stage(size, 3), PANEL, FIRST_TASK) for size in self._sizes]
        # In turns, so that a busy moment falls on all alike. The first turn warms the caches.
        turns = [[start_ms(*run) for run in runs] for _ in range(self._samples // 2 + 1)]
        floor, *panels = zip(*turns[1:], strict=True)
        self.table.add("Start, an empty Textual app (ms)", floor)
        for size, ours in zip(self._sizes, panels, strict=True):
            if size == smallest.size:
                verdict = ratio(ours, floor, "the empty app", {SMALL: 1.4}.get(size))
            else:
                verdict = ratio(ours, panels[0], f"{smallest.size} tasks", {LARGE: 1.9}.get(size))
            self.table.add(f"Start to first task, {size:,} tasks (ms)", ours, verdict)

    def rest(self) -> None:
        cases = [(size, running) for running in (0, 3) for size in self._sizes]
        runs = [(self._stage(*case), PANEL, FIRST_TASK) for case in cases]
        floor, *rests = at_rest([(runs[0][0], FLOOR, "ready"), *runs], max(self._samples // 5, 2))
        rest_of = dict(zip(cases, rests, strict=True))
        self.table.add("Memory, an empty Textual app (MB)", floor.memory_mb)
        for size in self._sizes:
            memory = rest_of[size, 3].memory_mb
            verdict = median_within(memory, {LARGE: 100}.get(size))
            if size == SMALL:
                verdict = ratio(memory, floor.memory_mb, "the empty app", 1.3)
            self.table.add(f"Memory, {size:,} tasks (MB)", memory, verdict)
        self.table.add("CPU, an empty Textual app (% of a core)", floor.cpu_percent)
        most = {(SMALL, 0): 0.3, (LARGE, 0): 1.5, (SMALL, 3): 2.5}
        for (size, running), (cpu, _, _) in rest_of.items():
            what = f"CPU, {'three spinners' if running else 'nothing running'}, {size:,} tasks (%)"
            self.table.add(what, cpu, median_within(cpu, most.get((size, running))))
        output = [count for size in self._sizes for count in rest_of[size, 0].output_bytes]
        self.table.add("Output, nothing running (bytes)", output, worst_within(output, 0))

    def commands(self) -> None:
        with Fleet(self._scratch, 5 * self._scale) as fleet:
            starts = {
                "floor": many_agents.floor(fleet),
                "status": Start(fleet, [TASKPANEL, "status"], "2/8"),
                "status --all": Start(fleet, [TASKPANEL, "status", "--all"], "idle"),
                "hook": many_agents.hook(fleet),
            }
            samples = many_agents.starts_ms(starts, self._samples // 2)
        floor = samples.pop("floor")
        for name, ours in samples.items():
            verdict = ratio(ours, floor, "the empty app", 0.25 if name == "hook" else 0.35)
            self.table.add(f"`{name}`, {fleet.agents} agents (ms)", ours, verdict)

    def board(self) -> None:
        scale, add = self._scale, self.table.add
        with (
            Fleet(self._scratch, 30 * scale, 5000 * scale) as full,
            Fleet(self._scratch, 1) as bare,
        ):
            starts = {"floor": many_agents.floor(bare), "board": Start(full, BOARD, "2/8")}
            for name, (command, text) in _IN_A_PROJECT.items():
                starts |= {
                    name: Start(bare, command, text),
                    f"{name}, full": Start(full, command, text),
                }
            samples = many_agents.starts_ms(starts, self._samples // 2)
            early = many_agents.while_reading_ms(full, self._samples // 2)
            cost = many_agents.board_cost(full, max(self._samples // 10, 2), scale)
        what = f"The board, {full.agents} agents, {5000 * scale:,} old transcripts"
        verdict = ratio(samples["board"], samples["floor"], "the empty app", 1.6)
        add(f"{what}: start (ms)", samples["board"], verdict)
        for name, each in early.items():
            add(f"The same: {name} to screen, while it reads (ms)", each, worst_within(each, 150))
        add("The same: CPU, idle (%)", cost.idle_percent, median_within(cost.idle_percent, 0.5))
        add("The same: threads", cost.threads, worst_within(cost.threads, 10))
        what = f"The same: CPU, {10 * scale} agents append 10 records/s each (%)"
        add(what, cost.busy_percent, median_within(cost.busy_percent, 5))
        for name in _IN_A_PROJECT:
            ours = samples[f"{name}, full"]
            add(
                f"{name} in that home (ms)",
                ours,
                ratio(ours, samples[name], "one agent's home", 1.3),
            )

    def remotes(self) -> None:
        add, samples = self.table.add, self._samples
        idle, stream, waits = remotes.remote_cost(self._scratch, max(samples // 5, 2), samples // 2)
        what = f"The board, {remotes.REMOTES} idle remotes of {remotes.AGENTS_EACH} agents"
        add(f"{what}: CPU (%)", idle, median_within(idle, 1))
        add("The same: CPU of one remote's stream (%)", stream)
        add("The same: a remote agent waits, to screen (ms)", waits, worst_within(waits, 300))

    def preview(self) -> None:
        cpu = previewing.preview_cpu_percent(self._scratch, max(self._samples // 10, 2))
        self.table.add("CPU, an idle board with a preview (%)", cpu, median_within(cpu, 1))

    def history(self) -> None:
        count, megabytes = max(self._samples // 13, 2), 1000 * self._scale
        costs = importing.first_import(self._scratch, count, megabytes, self._importers, self._home)
        seconds = {name: [cost.seconds for cost in each] for name, each in costs.items()}
        _, what, *peers = seconds
        for name, each in seconds.items():
            self.table.add(f"{name} (s)", each)
        for name in peers:
            verdict = ratio(seconds[what], seconds[name], name, {"ccusage": 2.5}.get(name))
            self.table.add(f"{what}, beside {name} (s)", seconds[what], verdict)
        peaks = [cost.peak_megabytes for cost in costs[what]]
        self.table.add(f"{what}: peak memory (MB)", peaks, worst_within(peaks, 150))
        old = 5000 * self._scale
        (what, ours), (_, floor) = importing.report_with_nothing_new(
            self._scratch, self._samples // 4, old
        )
        self.table.add(
            f"{what}, {old:,} transcripts (ms)", ours, ratio(ours, floor, "the empty app", 1)
        )
        ours = importing.report_with_failures(self._scratch, self._samples // 4)
        self.table.add(
            "A repeated `report`, 2,000 failed tasks (ms)", ours, worst_within(ours, 1000)
        )

    def review(self) -> None:
        samples = large_diff(self._scratch, max(self._samples // 4, 2))
        self.table.add(
            "A diff of 20,000 lines, to screen (ms)", samples, median_within(samples, 300)
        )

    def extremes(self) -> None:
        count = max(self._samples // 4, 2)
        for what, samples in many_lists(self._scratch, count):
            self.table.add(f"{what}, 1,000 lists (ms)", samples, worst_within(samples, 1000))
        for size, samples in long_transcripts(self._scratch, count):
            self.table.add(f"Start to first todo, a transcript of {size} (ms)", samples)
        for graph, samples in tangles(self._scratch, count):
            self.table.add(f"Dependency view, {graph} (ms)", samples)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[SMALL, LARGE], metavar="TASKS")
    parser.add_argument("--samples", type=int, default=40, help="writes to time (default: 40)")
    parser.add_argument(
        "--peer",
        metavar="COMMAND",
        help="another viewer to time, as a shell command. It runs in a scratch $HOME, with"
        " $CLAUDE_CONFIG_DIR and $CLAUDE_CODE_TASK_LIST_ID set",
    )
    parser.add_argument(
        "--agent",
        metavar="COMMAND",
        help="Claude Code, to time beside its permission prompt, as in"
        " 'claude --permission-mode default go'. Its model is a script, and its $HOME scratch",
    )
    parser.add_argument("--scale", type=int, default=1, help="times the agents and transcripts")
    for name in _IMPORTERS:
        parser.add_argument(f"--{name}", metavar="COMMAND", help="a peer to time beside the import")
    parser.add_argument("--home", type=Path, help="import a copy of this home's transcripts")
    options = parser.parse_args()
    # None of these may lead a command out of its scratch home.
    for name in list(os.environ):
        if name.startswith(_CLEARED_VARIABLES):
            del os.environ[name]
    if options.samples < 8 or min(options.sizes) < SMALL:
        parser.error(f"it takes at least 8 samples and {SMALL} tasks")
    # The thread that stamps output must not wait long for the one that emulates the screen.
    sys.setswitchinterval(0.0002)
    with tempfile.TemporaryDirectory(prefix="taskpanel-bench-") as scratch:
        bench = Bench(Path(scratch), options)
        for part in options.only:
            print(f"Measuring {part}", file=sys.stderr)
            getattr(bench, part)()
    print(bench.table)


if __name__ == "__main__":
    main()
