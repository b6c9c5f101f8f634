"""The verdict after a series of commands, and its words. Each series begins with an edit."""

import os

import pytest

from taskpanel.agents.events import CommandRan, FileEdited, McpToolRan, Rewound
from taskpanel.layout.evidence import check_words
from taskpanel.work.evidence import Judge, evidence_of
from taskpanel.work.records import Called, Edited, changed_by, from_row
from tests.support.work import INFO, SHOP, records_of

CODE, OTHER = str(SHOP / "cart.py"), str(SHOP / "other.py")
EDIT = FileEdited("", 0, CODE, "@@ -1 +1 @@\n-a\n+b\n")
RED_OUTPUT = (
    "FAILED test_cart.py::test_sum - assert 1 == 2\nFAILED test_cart.py::test_tax - assert 0\n"
    "2 failed, 8 passed in 0.12s\n"
)
GO_OK, GO_RED = (
    "ok  \tshop/cart\t0.1s\n",
    "--- FAIL: TestSum (0.00s)\nFAIL\nFAIL\tshop/cart\t0.1s\n",
)
TS_ERROR = "src/a.ts(1,1): error TS2304: Cannot find name 'x'.\n"
ESLINT_ERROR = (
    "/shop/a.js\n  1:1  error  Missing semicolon  semi\n\n✖ 1 problem (1 error, 0 warnings)"
)
MAVEN = "[{}] Tests run: 3, Failures: {}, Errors: 0, Skipped: 0\n[INFO] BUILD {}\n"
MAVEN_RED, MAVEN_GREEN = MAVEN.format("ERROR", 1, "FAILURE"), MAVEN.format("INFO", 0, "SUCCESS")
VITEST = " Test Files  1 {0} (1)\n      Tests  3 {0} (3)\n"
BUN = " 3 pass\n 0 fail\n 3 expect() calls\nRan 3 tests across 1 file. [9.00ms]\n"


def ran(command, output="", exit_code=0, **more):
    return CommandRan("", 0, command, exit_code, output, **more)


def passes(command="pytest", counts="10 passed"):
    return ran(command, f"{counts} in 0.12s\n")


def fails(command="pytest"):
    return ran(command, RED_OUTPUT, 1)


RED, GREEN, ONE_TEST = fails(), passes(), passes("pytest test_tax.py", "1 passed")


def story(*steps):
    """The steps happen at 1, 2, 3 and so on. A text is a command that prints nothing."""
    events = (ran(each) if isinstance(each, str) else each for each in (EDIT, *steps))
    return records_of(*(each._replace(id=str(at), at=at) for at, each in enumerate(events, 1)))


def verdict(*steps):
    evidence = evidence_of(story(*steps))
    return evidence.check, check_words(evidence)


NOT_RERUN, TEN_PASS = ("unclear", "pytest failed, not rerun"), ("passed", "10 tests pass")
FAILED, NOT_CHECKED = ("failed", "pytest: 2 failed"), ("none", "not checked")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([RED], FAILED),
        ([RED, "ruff check"], FAILED),
        ([RED, "pytest | wc"], FAILED),
        ([RED, "pip install pytest"], FAILED),
        ([RED, EDIT], NOT_RERUN),
        ([RED, EDIT, "ruff check"], NOT_RERUN),
        ([RED, EDIT, ONE_TEST], NOT_RERUN),
        ([RED, EDIT, passes("pytest -k cart")], NOT_RERUN),
        ([RED, EDIT, passes("pytest --lf")], NOT_RERUN),
        ([RED, EDIT, passes("pytest -o addopts=--lf")], NOT_RERUN),
        ([RED, EDIT, passes("cd tests && pytest")], NOT_RERUN),
        ([RED, EDIT, passes("npm run test:unit")], NOT_RERUN),
        ([RED, EDIT, passes(counts="8 passed, 2 skipped")], ("unclear", "2 newly skipped")),
        ([RED, EDIT, passes(counts="8 passed")], ("passed", "8 tests pass, 2 fewer tests")),
        ([RED, EDIT, passes(counts="10 passed, 1 skipped")], TEN_PASS),
        (
            [GREEN, EDIT, fails("pytest -k cart"), EDIT, passes(counts="9 passed, 1 skipped")],
            ("unclear", "1 newly skipped"),
        ),
        ([RED, passes("MODE=easy pytest")], FAILED),
        ([RED, passes("export MODE=easy; pytest")], FAILED),
        ([RED, passes("env MODE=easy pytest")], FAILED),
        ([RED, passes("CI=1 uv run pytest -x -q --tb short -n 4")], TEN_PASS),
        ([RED, "git stash", GREEN, "git stash pop"], FAILED),
        ([RED, "git stash", GREEN], NOT_RERUN),
        ([RED, passes("git stash && pytest; git stash pop")], FAILED),
        ([GREEN, "git stash"], NOT_CHECKED),
        ([GREEN, "git stash", RED, "git stash pop"], TEN_PASS),
        ([GREEN, "git stash", EDIT, RED], FAILED),
        ([GREEN, "git stash pop"], NOT_CHECKED),
        ([fails("pytest -k cart"), GREEN], TEN_PASS),
        ([fails("pytest tests/a.py::test_sum -k a"), passes("pytest tests/a.py")], TEN_PASS),
        ([fails("pytest tests/a.py"), passes("pytest tests/a.pyi")], FAILED),
        ([fails("cd api && pytest"), passes("cd web && pytest")], FAILED),
        ([fails("pytest tests/a.py"), passes("make test")], TEN_PASS),
        ([fails("make test"), GREEN], TEN_PASS),
        ([fails("make test-integration"), passes("make test")], ("failed", "make test: 2 failed")),
        ([fails("make test-integration"), passes("make test-all")], TEN_PASS),
        ([ONE_TEST], ("passed", "1 test passes")),
        ([GREEN, ONE_TEST, "npx tsc"], TEN_PASS),
        ([GREEN, ran("npm test", VITEST.format("passed"))], ("passed", "13 tests pass")),
        (["make test", ONE_TEST], ("passed", "make test passes")),
        ([GREEN, ran("git commit -m a", f"{BUN}nothing to commit", 1)], TEN_PASS),
        ([GREEN, ran("git push", "ruff....Passed\n ! [rejected] main", 1)], TEN_PASS),
        (["npx tsc"], ("passed", "tsc passes")),
        ([ran("go test ./...", GO_OK)], ("passed", "go test passes")),
        ([ran("go test ./cart -run Sum", GO_OK)], ("passed", "selected tests pass")),
        (["pytest | wc"], ("unclear", "pytest unclear")),
        (["pytest | wc", "npx tsc"], ("unclear", "pytest unclear")),
        (["pytest | wc", EDIT], NOT_CHECKED),
    ],
)
def test_a_failure_stands_until_a_run_that_covers_it_passes(steps, expected):
    assert verdict(*steps) == expected


@pytest.mark.parametrize(
    ("failure", "later", "is_covered"),
    [
        (
            ran("go test ./cart/...", "FAIL\t./cart/... [setup failed]\nFAIL\n", 1),
            ran("cd svc && go test ./cart/...", GO_OK),
            True,
        ),
        (ran("go test ./cart/...", GO_RED, 1), ran("cd svc && go test ./cart/...", GO_OK), False),
        (ran("go test ./cart", GO_RED, 1), ran("go test", GO_OK), False),
        (ran("go test ./cart", GO_RED, 1), ran("go test -race -count=1 ./...", GO_OK), True),
        (ran("go test -run TestSum_Tax", GO_RED, 1), ran("go test -run 'A|TestSum'", GO_OK), True),
        (ran("go test -run TestSum_Tax", GO_RED, 1), ran("go test -run TestSum$", GO_OK), False),
        (ran("go test -run TestSum", GO_RED, 1), ran("go test -run TestSum_Tax", GO_OK), False),
        (ran("go test -c", "a_test.go:1:2: undefined: x", 1), "go test -c", True),
        (ran("mypy --strict .", "a.py:1: error: untyped", 1), "mypy .", False),
        (ran("mypy .", "a.py:1: error: untyped", 1), "mypy --strict .", True),
        (ran("go build", "a.go:1:2: undefined: x", 1), ran("go test -run Sum", GO_OK), True),
        (ran("bun run lint | grep x", "$ eslint ."), "npx eslint .", True),
        (ran("go test -c ./a", "a/a.go:1:2: undefined: x", 1), ran("go test ./a", GO_OK), True),
        (
            ran("cargo fmt --check", "Diff in /shop/a.rs", None),
            ran("cargo fmt; ls", "", None),
            True,
        ),
        (ran("go test -tags=slow ./...", GO_RED, 1), ran("go test ./...", GO_OK), False),
        (ran("go test ./...", GO_RED, 1), "go build ./...", False),
        (ran("go build ./...", "a.go:1:2: undefined: x", 1), ran("go test ./...", GO_OK), True),
        (ran("npm test -- --oops", "Unknown option `--oops`", 1), "npm test", True),
        (ran("npm run lint", ESLINT_ERROR, 1), "npm run lint:fix", True),
        (ran("npm run lint", ESLINT_ERROR, 1), "npm run build", False),
        (
            ran("npx vitest run a", VITEST.format("failed"), 1),
            ran("npm test", VITEST.format("passed")),
            True,
        ),
        (ran("npm test", VITEST.format("failed"), 1), ran("npm run test:ci", BUN), False),
        (
            ran("npx tsc", TS_ERROR, 2),
            ran("npm run build", "> a@1 build\n> tsc && node b.js"),
            True,
        ),
        (ran("mvn test -Dtest=X", MAVEN_RED, 1), ran("mvn verify", MAVEN_GREEN), True),
        (ran("mvn test", MAVEN_RED, 1), ran("mvn compile", "[INFO] BUILD SUCCESS"), False),
        ("mvn compile -q | tail", ran("mvn verify", MAVEN_GREEN), True),
        (ran("ruff format --check .", "Would reformat: a.py\n", 1), "ruff format .", True),
        (ran("ruff format --check .", "Would reformat: a.py\n", 1), "ruff format b.py", False),
        (fails("pnpm --filter api test"), passes("cd web && pnpm --filter api test"), True),
        (fails("pnpm --filter ./api test"), passes("cd web && pnpm --filter ./api test"), False),
        (fails("pnpm --filter api test"), passes("pnpm --filter web test"), False),
        (fails("pnpm --filter a test"), passes("cd .worktrees/b && pnpm --filter a test"), False),
        (RED, passes('cd "$(git rev-parse --show-toplevel)/api" && pytest'), False),
        (RED, passes("cd api; cd $(git rev-parse --show-toplevel) && pytest"), True),
        (ran("./ci.sh", TS_ERROR, 1), "./ci.sh", True),
        (ran("./ci.sh", TS_ERROR, 1), "./deploy.sh", False),
        (ran("git commit -m a", TS_ERROR, 1), "git commit -m b", True),
        (ran("git commit -m a", TS_ERROR, 1), "git commit --no-verify -m b", False),
        (ran("git commit -m a", TS_ERROR, 1), "npx tsc --noEmit", True),
        (ran("npx tsc", TS_ERROR, None, is_background=True), "npx tsc -p .", True),
    ],
)
def test_what_covers_a_run(failure, later, is_covered):
    assert verdict(failure)[0] in ("failed", "unclear")
    assert (verdict(failure, later)[0] == "passed") == is_covered


def test_a_failure_that_was_left_running_through_its_fix_does_not_stand():
    start = ran("npx tsc", "", None, started=1.5, is_background=True)
    edit, end = EDIT._replace(started=2.5), start._replace(exit_code=2, output=TS_ERROR)
    assert verdict(start, edit, "npx tsc", end) == ("passed", "tsc passes")
    assert verdict(start, edit, end) == ("unclear", "tsc failed, not rerun")


@pytest.mark.parametrize(
    ("change", "files"),
    [
        ("sed -i 's/a/b/' other.py", [OTHER]),
        ("sed -i '' -e s/a/b/ -e s/c/d/ other.py", [OTHER]),
        ("perl -pi -e 's/a/b/' other.py", [OTHER]),
        ("cat > other.py <<'END'\nx = 1\nEND", [OTHER]),
        ("cd sub && echo x >> ../other.py", [OTHER]),
        ("echo x | tee other.py", [OTHER]),
        ("cp /tmp/good.py other.py", [OTHER]),
        ("mv cart.py other.py", [OTHER]),
        ("rm -f other.py", [OTHER]),
        ("git restore other.py", [OTHER]),
        ("git checkout HEAD -- other.py", [OTHER]),
        (passes("pytest && sed -i s/a/b/ other.py"), [OTHER]),
        (passes("sed -i s/a/b/ other.py; pytest; sed -i s/b/a/ other.py"), [OTHER]),
        ("sed -i s/a/b/ *.py", []),
        ("grep -l a . | xargs sed -i s/a/b/", []),
        ("""python -c 'open("a.py", "w").write("")'""", []),
        ('for f in *.py; do sed -i s/a/b/ "$f"; done', []),
        ("find . -name a.py -delete", []),
        ("git stash push -m drop", []),
        ("git reset --hard", []),
        ("git apply fix.patch", []),
        ("git pull", []),
        (Rewound("", 0), []),
    ],
)
def test_a_change_by_any_means_outdates_a_pass(change, files):
    evidence = evidence_of(story(GREEN, change))
    assert (evidence.check, evidence.files) == ("none", (CODE, *files))


@pytest.mark.parametrize(
    "steps",
    [
        ["ruff format ."],
        ["mise run fmt"],
        ["git add . && git commit -qm done"],
        ["git commit -qam done", "git checkout main && git pull", "git rebase main"],
        ["git checkout -b next"],
        ["git restore --staged cart.py"],
        [ran("cat ci.log", RED_OUTPUT)],
        [ran("gh run view --log | tail", RED_OUTPUT)],
        ["echo x > /tmp/f"],
        ['echo x > "$TMPDIR/f"; echo x >> $HOME/f'],
        ["echo x >> NOTES.md"],
        ["rm -rf node_modules dist"],
        ["sed -n 1,5p cart.py"],
        [ran("git stash", "No local changes to save")],
        [passes("sed -i s/a/b/ other.py && pytest")],
        [passes("pytest 2>&1 | tee report.txt")],
        [fails("cd /tmp/try && pytest")],
        [ran("ruff check --config /tmp/strict.toml", "Found 1 error.", 1)],
        [fails("cd $(mktemp -d) && pytest")],
        [fails("cd $env:TEMP; pytest")],
        [fails("cd $env:LOCALAPPDATA\\Temp; pytest")],
    ],
)
def test_what_leaves_a_pass_alone(steps):
    assert verdict(GREEN, *steps) == TEN_PASS


def test_an_edit_through_a_link_to_the_project_counts(tmp_path):
    (tmp_path / "shop").mkdir()
    try:
        os.symlink(tmp_path / "shop", tmp_path / "link", target_is_directory=True)
    except OSError:
        pytest.skip("this user cannot make links")
    if not (tmp_path / "link").is_symlink():
        pytest.skip("this system makes no links")
    info = INFO._replace(project=tmp_path / "shop", cwd=tmp_path / "shop")
    edit = FileEdited("e", 2, str(tmp_path / "link" / "a.py"))
    assert evidence_of(records_of(GREEN, edit, info=info)).check == "none"


@pytest.mark.parametrize(
    ("call", "path", "check", "is_counted"),
    [
        ("python fix.py", OTHER, "none", True),
        (McpToolRan("", 0, 0), OTHER, "none", True),
        (passes("python fix.py && pytest"), OTHER, "passed", True),
        (passes("pytest && python fix.py"), OTHER, "none", True),
        ("ruff format .", OTHER, "passed", True),
        ("git commit -am done", OTHER, "passed", True),
        (GREEN, OTHER, "passed", False),
        (GREEN, CODE, "unclear", True),
        ("git commit -am done && git pull", OTHER, "passed", False),
    ],
)
def test_a_file_that_changes_during_a_call(call, path, check, is_counted):
    records = story(GREEN, call)
    assert isinstance(records[-1], Called)
    evidence = evidence_of([*records, *filter(None, [changed_by(records[-1], path, INFO, 5, 0)])])
    assert (evidence.check, evidence.added) == (check, 6 if is_counted else 1)
    recorded = FileEdited("", 0, path, "@@ -0,0 +1 @@\n+a\n", command="3")
    if not isinstance(call, McpToolRan):
        assert verdict(GREEN, call, recorded)[0] == check


def test_anothers_change_outdates_a_pass_and_is_not_the_agents():
    evidence = evidence_of([*story(GREEN), Edited("x", 9, OTHER, 1, 1, True, is_own=False)])
    assert (evidence.check, evidence.files, evidence.changed) == ("none", (CODE,), (OTHER,))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([ONE_TEST, ran("rtk pytest", "Pytest: 8 passed, 2 failed")], FAILED),
        ([ONE_TEST, ran("rtk vitest run", "PASS (2) FAIL (0)", 1)], ("failed", "vitest failed")),
        ([ONE_TEST, ran("mise run test", RED_OUTPUT)], ("failed", "mise test: 2 failed")),
        ([ONE_TEST, ran("unheard-of --all", RED_OUTPUT)], FAILED),
        ([GREEN, ran("git commit -m a", TS_ERROR, 1)], ("failed", "tsc failed")),
        ([GREEN, ran("./explain", TS_ERROR)], TEN_PASS),
        ([GREEN, ran("./list-duplicates", "a.go:1:2: same (dupl)\n1 issues:")], TEN_PASS),
        ([passes("./verify")], TEN_PASS),
        (["./verify"], NOT_CHECKED),
        (["pip install pytest"], NOT_CHECKED),
        (
            [ran("nix develop -c cargo test", "test result: ok. 2 passed; 0 failed; 0 ignored")],
            ("passed", "2 tests pass"),
        ),
        (["bash -n run.sh"], ("passed", "bash -n passes")),
        ([ran("make test", "./run-all || true")], ("passed", "make test passes")),
        ([ran("make test", f"pytest || true\n{RED_OUTPUT}")], ("failed", "make test: 2 failed")),
        ([ran("npm -s test", RED_OUTPUT)], ("failed", "npm test: 2 failed")),
        (
            [
                ran(
                    "bun run test && bun run lint",
                    f'{BUN}error: script "lint" exited with code 1',
                    1,
                )
            ],
            ("failed", "bun lint failed"),
        ),
    ],
)
def test_a_check_is_known_by_its_output_first(steps, expected):
    assert verdict(*steps) == expected


@pytest.mark.parametrize(
    "command",
    [
        "./a " + "x" * 300_000,
        "{ " * 2000 + "./a;" + " };" * 2000,
        "pytest;" * 3000,
        "pytest &&" * 3000 + "ls",
    ],
    ids=["large", "deep", "many", "chained"],
)
def test_a_command_that_cannot_be_parsed_is_unclear(command):
    assert verdict(GREEN, command) == ("unclear", "command unclear")
    assert verdict(GREEN, command, GREEN) == TEN_PASS


def test_many_failures_are_kept_as_few_and_still_stand():
    failures = [fails(f"pytest tests/test_{number}.py") for number in range(200)]
    assert len(evidence_of(story(*failures)).failures) <= 31
    latest = [passes(each.command) for each in failures[1:]]
    assert verdict(*failures, *latest)[0] == "failed"
    assert verdict(*failures, GREEN) == TEN_PASS


@pytest.mark.parametrize(
    ("own", "later", "check", "words"),
    [
        ([], [EDIT], "none", "not checked"),
        ([], [EDIT, GREEN], "none", "passed later"),
        ([], [RED], "none", "not checked"),
        ([GREEN], [EDIT, RED], "passed", "10 tests pass"),
        ([RED], [EDIT, ONE_TEST], "failed", "pytest: 2 failed"),
        ([RED], [EDIT, GREEN], "failed", "fixed later"),
        ([RED], [EDIT, GREEN, EDIT, RED], "failed", "fixed later"),
        ([RED], [ran("npx tsc", TS_ERROR, 2), EDIT, GREEN], "failed", "fixed later"),
        ([RED, EDIT], [GREEN], "unclear", "fixed later"),
    ],
)
def test_a_task_keeps_its_verdict_and_says_what_came_of_it(own, later, check, words):
    task = Judge(story(*own, *later)).outcome(evidence_of(story(*own)))
    assert (task.check, check_words(task)) == (check, words)
    assert task.as_json()["passedLater"] == words.endswith("later")
    assert bool(task.failing) == words.endswith("2 failed")


def test_a_failure_has_its_command_its_tests_and_the_files_changed_since():
    evidence = evidence_of(story(RED, "sed -i s/a/b/ other.py", "ruff check"))
    command, _, names = evidence.failures[0].text
    assert (command, names) == ("pytest", ("test_cart.py::test_sum", "test_cart.py::test_tax"))
    assert evidence.changed == (OTHER,)
    assert evidence.as_json()["tests"] == {"passed": 8, "failed": 2, "skipped": 0}


@pytest.mark.parametrize(
    ("steps", "check"),
    [
        ("fail", "failed"),
        ("fail pass", "passed"),
        ("fail doubt", "unclear"),
        ("doubt other", "unclear"),
        ("fail edit", "none"),
        ("fail edit lint", "passed"),
    ],
)
def test_rows_of_format_3_keep_their_verdicts(steps, check):
    rows = {
        "fail": ["check", "a#0", 1, "pytest", "aaa", "failed"],
        "pass": ["check", "b#0", 2, "pytest", "aaa", "passed"],
        "doubt": ["check", "e#0", 2, "pytest", "aaa", "unclear"],
        "other": ["check", "f#0", 3, "pytest", "ccc", "passed"],
        "edit": ["edit", "c", 3, CODE, 1, 1, True],
        "lint": ["check", "d#0", 4, "ruff", "bbb", "passed"],
    }
    assert evidence_of(from_row(rows[step]) for step in steps.split()).check == check


def test_a_write_before_a_failed_check_names_its_file():
    assert evidence_of(story(fails("sed -i s/a/b/ other.py && pytest"))).files == (CODE, OTHER)
    assert evidence_of(story(ran("rm other.py", "No such file", 1))).files == (CODE,)
    assert verdict(fails("pytest && sed -i s/a/b/ other.py")) == FAILED


def test_a_script_that_fails_in_its_tests_and_then_in_its_linter_has_both_failures():
    lint = ran("make check", "Found 1 error.\na.py:1:1: F401 unused", 2)
    assert verdict(fails("make check"), lint, "ruff check")[0] == "failed"
    assert verdict(fails("make check"), lint, "ruff check", GREEN) == TEN_PASS


def test_a_script_has_passed_if_the_next_in_its_chain_is_said_to_have_failed():
    output = 'error: script "lint" exited with code 1'
    both = ran("bun run test && bun run lint", output, 1, is_output_cut=True)
    assert verdict(both, "bun run lint:fix") == ("passed", "bun test passes")
