"""The manual covers the product, points only at things that exist, and has examples that run."""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from taskpanel.agents import registry
from taskpanel.cli.parser import GROUPS, parser_of
from taskpanel.settings.keys import ACTIONS
from taskpanel.settings.loading import check_keys, load_settings, settings_path
from taskpanel.settings.model import Settings
from tests.support.ledgers import on_disk
from tests.support.programs import require
from tests.support.terminal import TASKPANEL

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
FOR_CONTRIBUTORS = ("architecture.md", "ledger.md", "performance.md")
COMMANDS = [name for group in GROUPS.values() for name in group]


def text_of(*pages):
    return "\n".join(PAGES[page].read_text(encoding="utf-8") for page in pages)


def examples(language, *pages):
    return re.findall(rf"```{language}\n(.*?)```", text_of(*pages), re.DOTALL)


def parsers_of(command):
    parser = parser_of(command)
    return parser.subcommands.values() or [parser]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text_of(page))
    assert links
    for path, anchor in links:
        target = PAGES[page].parent / (path or page)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [each.lower().replace(" ", "-") for each in headings]


def test_every_page_is_linked_from_the_readme():
    linked = re.findall(r"(\w+\.md)[)#]", text_of("README.md"))
    assert set(PAGES) - set(linked) == {"README.md"}


def test_only_the_pages_for_contributors_name_tests():
    for_users = text_of(*(page for page in PAGES if page not in FOR_CONTRIBUTORS))
    assert re.findall(r"\btests/\S+|\btest_\w+", for_users) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_flag_is_described(command):
    assert re.search(rf"(`|taskpanel ){command}\b", text_of("commands.md"))
    described = set(re.findall(r"--[\w-]+", text_of(*PAGES)))
    for parser in parsers_of(command):
        for action in parser._actions:
            if action.option_strings and action.help != argparse.SUPPRESS:
                # A switch and its opposite are one action, and one of the two names is enough.
                assert described.intersection(action.option_strings)


def test_every_flag_in_an_example_exists():
    calls = re.findall(r"taskpanel ([^#|&\n]*)", "".join(examples("(?:sh|tmux)", *PAGES)))
    assert calls
    for call in calls:
        first = call.partition(" ")[0]
        parsers = parsers_of(first if first in COMMANDS else "watch")
        known = {flag for each in parsers for flag in each._option_string_actions}
        assert set(re.findall(r"--[\w-]+", call.partition(" -- ")[0])) <= known, call


def test_every_action_and_setting_is_described():
    keys, settings = text_of("usage.md") + text_of("review.md"), text_of("settings.md")
    assert [each.name for each in ACTIONS if f"`{each.name}`" not in keys] == []
    assert [name for name in Settings._fields if not re.search(rf"`\[?{name}\b", settings)] == []


@pytest.mark.parametrize("kind", registry.TOOLS)
def test_the_table_of_agents_has_each_checked_version(kind):
    assert f"| `{kind}` | {registry.TOOLS[kind].checked_version}" in text_of("agents.md")


@pytest.mark.parametrize("page", ["settings.md", "evidence.md", "remotes.md"])
def test_the_example_of_settings_is_accepted(page):
    settings_path().parent.mkdir(parents=True)
    settings_path().write_text(examples("toml", page)[0], encoding="utf-8")
    check_keys(settings := load_settings())
    assert settings != Settings()


def test_every_json_example_parses():
    assert all(isinstance(json.loads(each), dict) for each in examples("json", *PAGES))


def test_the_api_example_finishes_its_list(config):
    subprocess.run([sys.executable, "-c", examples("python", "api.md")[0]], check=True, timeout=60)
    tasks = on_disk(config / "tasks" / "auth-rework").values()
    assert [task["status"] for task in tasks] == ["completed", "completed"]


def test_the_shell_example_unblocks_its_second_task(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(TASKPANEL).parent), prepend=os.pathsep)
    script = [require("sh"), "-ec", examples("sh", "tasks.md")[0]]
    printed = subprocess.run(script, check=True, timeout=60, capture_output=True, text=True).stdout
    assert "Write the refresh" in printed
    assert "Design the token format" not in printed
