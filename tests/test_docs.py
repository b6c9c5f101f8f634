"""The docs may only point at things that exist, and their Python must run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.ledgers import on_disk

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    "page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda p: p.name
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    assert links
    for path, anchor in links:
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [each.lower().replace(" ", "-") for each in headings]


def test_the_api_example_finishes_its_list(config):
    example = re.search(r"```python\n(.*?)```", (DOCS / "api.md").read_text("utf-8"), re.DOTALL)[1]
    subprocess.run([sys.executable, "-c", example], check=True, timeout=60)
    tasks = on_disk(config / "tasks" / "auth-rework").values()
    assert [task["status"] for task in tasks] == ["completed", "completed"]


@pytest.mark.parametrize("page", ["safety.md"])
def test_every_test_that_a_page_names_is_in_the_file_cited_before_it(page):
    text = (DOCS / page).read_text(encoding="utf-8")
    names, missing, source = 0, [], ""
    for path, name in re.findall(r"\]\((\.\./tests/[^)]+\.py)\)|`(test_\w+)`", text):
        if path:
            source = (DOCS / path).read_text(encoding="utf-8")
        else:
            names += 1
            if f"def {name}(" not in source:
                missing.append(name)
    assert names
    assert missing == []
