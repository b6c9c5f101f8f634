"""The safety page may only cite tests that exist."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "safety.md").read_text(encoding="utf-8")


def test_every_test_file_that_the_safety_page_cites_exists():
    cited = set(re.findall(r"\]\((\.\./tests/[^)]+)\)", PAGE))
    assert cited
    assert [path for path in sorted(cited) if not (DOCS / path).exists()] == []


def test_every_test_that_the_safety_page_names_is_in_the_file_cited_before_it():
    names, missing, source = 0, [], ""
    for path, name in re.findall(r"\]\((\.\./tests/[^)]+\.py)\)|`(test_\w+)`", PAGE):
        if path:
            source = (DOCS / path).read_text(encoding="utf-8")
        else:
            names += 1
            if f"def {name}(" not in source:
                missing.append(name)
    assert names
    assert missing == []
