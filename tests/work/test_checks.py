"""Which commands are checks, and what proves their result."""

import json
from pathlib import Path

import pytest

from taskpanel.agents.events import CommandRan
from taskpanel.system.records import local_path
from tests.support.work import INFO, checks_in, records_of

RUNS = json.loads(Path(__file__).with_name("runners.json").read_text("utf-8"))
PASS, FAIL = "3 passed in 0.12s\n", "1 failed, 2 passed in 0.12s\n"
DOTNET_FAILED = "Failed!  - Failed:     1, Passed:     2, Skipped:     0, Total:     3\n"
DOTNET_PASSED = "Passed!  - Failed:     0, Passed:     2, Skipped:     0, Total:     2\n"
NO_MAVEN_TESTS = "[INFO] No tests to run.\n[INFO] BUILD SUCCESS\n"
NPM = "\n> shop@1.0.0 test\n> "
NO_DOC_TESTS = "test result: ok. 0 passed; 0 failed"
XCTEST = "Test Suite 'All tests' {} at 2026-01-01\n\t Executed 3 tests, with {} (0 unexpected)\n"
NO_SWIFT_TESTS = "✔ Test run with 0 tests passed after 0.001 seconds."
JEST_THRESHOLD = 'Jest: Coverage for lines (50%) does not meet "global" threshold (80%)\n'
JEST_PASSED = "Test Suites: 1 passed, 1 total\nTests:       1 passed, 1 total\n"
RUFF_ERROR = "error: Failed to parse b.py:1:5: Expected an expression\n"
PRETTIER_ERROR = "[error] b.js: SyntaxError: Unexpected token (1:5)\n"
PRETTIER_PASSED = "All matched files use Prettier code style!"
NO_PNPM_SCRIPT = 'None of the selected packages has a "typecheck" script'
POWERSHELL = (
    r"""Write-Host "`n=="; Push-Location a; & 'C:\Go\go.exe' test | Select-Object -Last 1"""
)
BUN_FAILED = 'error: script "test" exited with code 1'
GRADLE_IGNORED = "3 tests completed, 1 failed\n\nBUILD SUCCESSFUL in 3s\n"


def results(command, exit_code=0, output="", own=(), **more):
    ran = CommandRan("c", 1.0, command, exit_code, output, **more)
    return [(run.name, run.result) for run in checks_in(ran, own)]


def result(*arguments, **more):
    [(_, found)] = results(*arguments, **more)
    return found


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        ({"prebuild": "rm -r dist || true", "build": "node make.js"}, "passed"),
        ({"build": "node make.js", "postbuild": "echo done"}, "passed"),
        ({"build": "npm run clean && node make.js", "clean": "rm -r dist || true"}, "passed"),
        ({"prebuild": "node make.js", "build": "echo todo"}, "unclear"),
        ({"build": "npm run prerender", "prerender": "node make.js || true"}, "unclear"),
    ],
)
def test_a_script_that_only_prepares_or_tidies_up_may_hide_its_status(scripts, expected):
    output = "".join(f"\n> shop@1.0.0 {name}\n> {script}\n\n" for name, script in scripts.items())
    assert result("npm run build", 0, output) == expected


def truth(run):
    return run["case"]


def cut(run, program, count):
    lines = run["output"].splitlines(keepends=True)
    kept = lines[:count] if program == "head" else lines[-count:]
    # Most vendors trim what a command printed.
    return result(f"{run['command']} 2>&1 | {program} -{count}", 0, "".join(kept).strip("\n"))


def recorded(*cases):
    runs = [run for run in RUNS if run["case"] in cases]
    return pytest.mark.parametrize("run", runs, ids=lambda run: f"{run['command']}-{run['case']}")


real_runs = recorded("passed", "failed")


@real_runs
def test_each_runner_was_recorded_as_it_passed_and_failed(run):
    assert bool(run["exit"]) == (run["case"] == "failed")


@recorded("nothing", "skipped")
def test_a_run_that_checked_nothing_is_no_pass(run):
    allowed = ("unclear", "failed") if run["exit"] else ("unclear",)
    assert result(run["command"], run["exit"], run["output"]) in allowed
    assert cut(run, "tail", 20) in allowed


@real_runs
def test_a_report_is_known_behind_any_wrapper(run):
    found = {each for _, each in results("./wrapper", run["exit"], run["output"])}
    is_silent = run["command"] in ("make", "npm run typecheck") or not run["output"].strip()
    is_untold = run["command"].startswith("bash -n") or (is_silent and not run["exit"])
    assert found == (set() if is_untold else {run["case"]})


@real_runs
def test_a_plain_run_has_its_exit_status(run):
    assert result(run["command"], run["exit"], run["output"]) == truth(run)
    assert result(f"cd app && {run['command']} >/dev/null 2>&1", run["exit"]) == truth(run)


@real_runs
def test_no_cut_of_the_output_gives_the_wrong_result(run):
    for count in range(1, run["output"].count("\n") + 6):
        assert cut(run, "head", count) in (truth(run), "unclear"), count
        assert cut(run, "tail", count) in (truth(run), "unclear"), count


@real_runs
def test_no_line_that_grep_picks_gives_a_false_pass(run):
    for line in ["", *run["output"].splitlines()] if run["exit"] else [""]:
        assert result(f"{run['command']} 2>&1 | grep x", 0, line) != "passed", line


@real_runs
def test_the_end_of_the_output_usually_tells(run):
    # We know no line of bash's by which to tell its failure.
    is_untold = run["exit"] and run["command"].startswith("bash -n")
    assert cut(run, "tail", 20) == ("unclear" if is_untold else truth(run))


@real_runs
def test_a_silenced_run_is_unclear(run):
    assert result(f"{run['command']} >/dev/null 2>&1; echo done", 0, "done") == "unclear"
    assert result(f"{run['command']} &>/dev/null || true", 0) == "unclear"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cd api && CI=1 timeout -k 5 60 uv run --with x python3.12 -m pytest -q", "pytest"),
        ("env A=1 .venv/bin/pytest 'tests/a b.py'", "pytest"),
        ("python -u manage.py test", "manage.py test"),
        ("npx -y tsc@5 --noEmit", "tsc"),
        ("pnpm --filter web exec vitest run", "vitest"),
        ("pnpm typecheck", "pnpm typecheck"),
        ("npm --prefix web run -s test:private-word", "npm test"),
        ("yarn workspace web build", "yarn build"),
        ("make -C build -j 4", "make"),
        ("make clean test", "make test"),
        ("./gradlew :app:testDebug", "gradlew test"),
        ("cargo +nightly clippy", "cargo clippy"),
        ("bundle exec rspec", "rspec"),
        ("bundle exec rake", "rake"),
        ("uv --directory api run pytest", "pytest"),
        ("cargo --locked test", "cargo test"),
        ("go -C api test ./...", "go test"),
        ("docker compose exec -T -e CI=1 web pytest", "pytest"),
        ("node --experimental-vm-modules node_modules/.bin/jest", "jest"),
        ("node node_modules/.bin/jest -c jest.config.js", "jest"),
        ("npx nx run-many -t test", "nx test"),
        ("npm t", "npm test"),
        ("make unit-test", "make test"),
        ("./gradlew.bat assembleDebug", "gradlew assemble"),
        ("g++ -std=c++17 a.cpp -o a", "g++"),
        ("bash scripts/test.sh", "test.sh"),
        ("bash -ec 'pytest'", "pytest"),
        # These run no test, so the row must not say that tests pass.
        ("cargo test --no-run", "cargo build"),
        ("mvn test -DskipTests", "mvn build"),
        ("bash -lc 'cd api && go vet ./...'", "go vet"),
        ("(cd api; time ruff check .)", "ruff"),
        ("cat > a.py <<'END'\nx = 1\nEND\nmypy a.py", "mypy"),
        ("cat > a.py <<'END' && mypy a.py\nx = 1\nEND", "mypy"),
    ],
)
def test_a_check_is_found_behind_what_wraps_it(command, name):
    assert results(command) == [(name, "passed")]


@pytest.mark.parametrize(
    "command",
    [
        "grep pytest x",
        "echo 'npm test'",
        "which pytest && pytest --version",
        "command -v pytest",
        "pip install pytest",
        "uv run pip show mypy",
        "git commit -m 'make test; pytest'",
        "cat <<END\npytest\nEND",
        "# pytest\nls",
        "check() { pytest; }",
        "python -c pytest",
        "python tool.py pytest",
        "pytest --collect-only",
        "make clean",
        "make -n test",
        "make -nk",
        "tox --notest",
        "ruff check --diff",
        "pytest -VV",
        "jest --listTests",
        "make test-db-up",
        "npm ci",
        "npm run dev",
        "npm run test:watch",
        "pnpm add vitest",
        "ruff format .",
        "cargo run",
        "node app.js",
        "node --check node_modules/.bin/jest",
        "timeout 9 bash -c 'true || bin/pytest'",
        "docker exec -d web pytest",
        "docker exec pytest ls",
        "./gradlew help --task test",
        "./gradlew dependencies --configuration testRuntimeClasspath",
        "rake db:test:load",
        "cmake --build build --target clean",
        "ctest -N",
        "dotnet test --list-tests",
        "tsc -b --clean",
        "gcc -E a.c",
    ],
)
def test_other_commands_are_no_checks(command):
    assert results(command) == []


def test_a_setting_adds_the_users_own():
    own = ["./verify.sh", "make smoke"]
    assert results("timeout 9 scripts/verify.sh --all", 1, own=own) == [("./verify.sh", "failed")]
    assert results("make smoke | tail", 0, "fine", own=own) == [("make smoke", "unclear")]
    assert results("cat verify.sh", own=own) == []


@pytest.mark.parametrize(
    ("command", "exit_code", "output", "expected"),
    [
        ("cd api || exit 1; pytest", 0, "", "passed"),
        ("pytest && git commit -m x", 0, "", "passed"),
        ("set -o pipefail; pytest | wc -l", 0, "9", "passed"),
        ("set -euo pipefail\npytest | tail -1", 1, "", "failed"),
        ("source .venv/bin/activate && pytest", 2, "", "failed"),
        ("pytest && git push", 1, PASS + "rejected", "passed"),
        ("pytest > log 2>&1; tail -3 log", 0, FAIL, "failed"),
        ("pytest > log 2>&1; tail -3 log", 0, PASS, "passed"),
        ("pytest; echo $?", 0, FAIL + "1", "failed"),
        ("pytest | grep passed", 0, f"\x1b[32m{PASS}", "passed"),
        ("cd web && npx tsc --noEmit 2>&1 | head", 0, "", "passed"),
        ('npx tsc | head; echo "exit: $?"', 0, "exit: 0", "passed"),
        ("pytest | tail -3; grep -n total a.py", 0, FAIL + "3:total", "failed"),
        ("pytest | tail -c 2000", 0, FAIL, "failed"),
        ("pytest | Select-Object -Last 5", 0, FAIL, "failed"),
        ("pytest --cov | tail -9", 0, "ERROR: Coverage failure: total of 5\n" + PASS, "failed"),
        ("dotnet test | tail", 0, DOTNET_FAILED + DOTNET_PASSED, "failed"),
        ("./gradlew test | tail", 0, GRADLE_IGNORED, "failed"),
        ("./gradlew test | tail", 0, "BUILD SUCCESSFUL in 3s\n4 actionable tasks", "passed"),
        # No package has these programs, so the lines are made after those in public logs.
        ("flutter test | tail -1", 0, "00:09 +12 ~1: All tests passed!", "passed"),
        ("flutter test | tail -1", 0, "00:09 +12 ~1 -2: Some tests failed.", "failed"),
        ("flutter test", 0, "00:00 +0 ~3: All tests skipped.", "unclear"),
        (
            "swift test | tail -3",
            0,
            XCTEST.format("passed", "0 failures") + NO_SWIFT_TESTS,
            "passed",
        ),
        (
            "swift test | tail -3",
            0,
            XCTEST.format("failed", "1 failure") + NO_SWIFT_TESTS,
            "failed",
        ),
        ("swift test", 0, XCTEST.format("passed", "3 tests skipped and 0 failures"), "unclear"),
        ("swift test | tail -1", 0, "✘ Test run with 4 tests failed after 0.1 seconds.", "failed"),
        ("xcodebuild test | tail -2", 0, "** TEST SUCCEEDED **", "passed"),
        ("xcodebuild test | tail -2", 0, "** TEST FAILED **", "failed"),
        # Something else has failed, beside a passing summary.
        ("npx jest | tail", 0, JEST_THRESHOLD + JEST_PASSED, "failed"),
        ("pytest | tail", 0, "INTERNALERROR> KeyError: 1\n" + PASS, "failed"),
        ("pytest | tail", 0, PASS + "!!!!! _pytest.outcomes.Exit: stop !!!!!", "failed"),
        ("ruff format --check | tail", 0, RUFF_ERROR + "1 file already formatted", "failed"),
        ("prettier -c . | tail", 0, PRETTIER_ERROR + PRETTIER_PASSED, "failed"),
        # The output or the printed status tells.
        ("go test ./... | tail -2", 0, "ok  \tshop/a\t0.1s\ngo: downloading x v1.0.0", "passed"),
        ("go test ./... | grep -E '^(ok|FAIL)'", 0, "ok  \tshop/a\t0.1s", "passed"),
        ("go test ./... | grep 'FAIL\\|ok' | head", 0, "ok  \tshop/a\t0.1s", "passed"),
        ("go test ./... | grep 'FAIL\\|ok' | head -1", 0, "ok  \tshop/a\t0.1s", "unclear"),
        ("go test ./... | grep -E '^ok|--- FAIL'", 0, "ok  \tshop/a\t0.1s", "unclear"),
        ("go test ./... | grep ok", 0, "ok  \tshop/a\t0.1s", "unclear"),
        ("pytest 2>&1 | Select-Object -Last 5", 0, PASS, "passed"),
        (POWERSHELL, 0, "==\nok  \tshop/a\t0.1s", "passed"),
        ('pytest > log 2>&1; echo "exit=$?"', 0, "exit=0", "passed"),
        ('pytest > log 2>&1; echo "exit=$?"', 0, "exit=1", "failed"),
        ('pytest | wc -l; echo "exit=${PIPESTATUS[0]}"', 0, "9\nexit=1", "failed"),
        ("pytest >/dev/null && echo PASS || echo FAIL", 0, "PASS", "passed"),
        ("pytest >/dev/null && echo PASS || echo FAIL", 0, "FAIL", "failed"),
        ('bash -o pipefail -c "pytest | tail -0"', 0, "", "passed"),
        ('bash -o pipefail -c "pytest | tail -0"', 1, "", "failed"),
        # The shell or a sandbox failed, and not the check.
        ("echo ===; pytest", 1, "(eval):1: == not found", "unclear"),
        ("pytest a.py::test[a]", 1, "(eval):1: no matches found: a.py::test[a]", "unclear"),
        ("pytest", 1, "pytest: The term 'pytest' is not recognized as a name of a", "unclear"),
        ("go test ./...", 1, "open /cache/go-build/00: operation not permitted", "unclear"),
        ("pytest", 1, "bwrap: Creating new namespace failed", "unclear"),
        ("pnpm --filter a run typecheck", 0, NO_PNPM_SCRIPT, "unclear"),
        ("pnpm --filter a run test", 0, "", "unclear"),
        ("ctest", 0, "No test configuration file found!\nUsage", "unclear"),
        # The project ignores failures.
        ("./gradlew test", 0, GRADLE_IGNORED, "unclear"),
        ("mvn test", 0, "[ERROR] There are test failures.\n[INFO] BUILD SUCCESS", "unclear"),
        # No test ran.
        ("cargo test typo", 0, "test result: ok. 0 passed; 0 failed; 3 filtered out", "unclear"),
        ("go test -run Typo ./...", 0, "ok  \tshop/a\t0.1s [no tests to run]", "unclear"),
        ("go test ./...", 0, "?   \tshop/a\t[no test files]", "unclear"),
        ("go test ./...", 0, "?   \tshop/a\t[no test files]\nok  \tshop/b\t0.1s", "passed"),
        ("pytest -q", 0, "3 skipped in 0.01s", "unclear"),
        ("npx jest -t typo", 0, "Tests:       3 skipped, 3 total", "unclear"),
        ("ctest", 0, "No tests were found!!!", "unclear"),
        ("rspec", 0, "0 examples, 0 failures", "unclear"),
        ("dotnet test --filter x", 0, "No test matches the given testcase filter", "unclear"),
        ("pytest", 0, "===== 1 skipped, 1 warning in 0.03s =====", "unclear"),
        ("pytest -q -k typo", 5, "1 deselected in 0.01s", "unclear"),
        ("pytest", 5, "===== no tests ran in 0.02s =====", "unclear"),
        ("PYTEST_ADDOPTS=--co pytest -q", 0, "1 test collected in 0.01s", "unclear"),
        ("python -m unittest", 0, "Ran 2 tests in 0.000s\n\nOK (skipped=2)", "unclear"),
        ("python -m unittest", 0, "Ran 2 tests in 0.000s\n\nOK (skipped=1)", "passed"),
        ("npx jest", 0, "Tests:       1 skipped, 1 todo, 2 total", "unclear"),
        ("npx jest", 0, "Tests:       1 skipped, 1 passed, 2 total", "passed"),
        ("npx vitest run", 0, "      Tests  1 skipped | 1 todo (2)", "unclear"),
        ("node --test", 0, "# tests 1\n# suites 0\n# pass 0\n# fail 0\n# skipped 1", "unclear"),
        ("cargo test typo | tail -1", 0, NO_DOC_TESTS, "unclear"),
        ("cargo test -p shop typo | tail -1", 0, NO_DOC_TESTS, "unclear"),
        ("cargo test -p shop --features x | tail -1", 0, NO_DOC_TESTS, "passed"),
        ("make test | tail -1", 0, NO_DOC_TESTS, "passed"),
        ("make test ONLY=typo | tail -1", 0, NO_DOC_TESTS, "unclear"),
        ("mvn test", 0, NO_MAVEN_TESTS, "unclear"),
        ("mvn package", 0, NO_MAVEN_TESTS, "passed"),
        ("make test", 0, "make: 'test' is up to date.", "unclear"),
        ("make test", 0, "make: Nothing to be done for 'test'.", "unclear"),
        ("make", 0, "make: Nothing to be done for 'all'.", "passed"),
        ("ruff check", 0, "warning: No Python files found under the given path(s)", "unclear"),
        ("pre-commit run", 0, "ruff....(no files to check)Skipped", "unclear"),
        ("pre-commit run", 0, "ruff....(no files to check)Skipped\nyaml....Passed", "passed"),
        ("pnpm --filter typo test", 0, 'No projects matched the filters in "/shop"', "unclear"),
        ("pnpm -r test", 0, "", "unclear"),
        # The script or the target exits with 0 whatever happens.
        ("npm test", 0, NPM + 'echo "no tests yet"\n\nno tests yet', "unclear"),
        ("npm test", 0, NPM + "echo none && exit 0\n\nnone", "unclear"),
        ("npm test", 0, NPM + "node test.js || true", "unclear"),
        ("npm test", 0, NPM + "node test.js | tee log", "unclear"),
        ("npm test", 0, NPM + "cat cases.txt | node test.js", "passed"),
        ("npm test", 0, NPM + "jest >/dev/null; rm -r tmp", "unclear"),
        ("npm test", 0, NPM + "pytest || true\n\n" + FAIL, "failed"),
        ("npm test", 0, NPM + "pytest || true\n\n" + PASS, "passed"),
        ("npm test", 0, NPM + "echo testing && node test.js\n\ntesting", "passed"),
        ("yarn test", 0, "yarn run v1.22.22\n$ true\nDone in 0.17s.", "unclear"),
        ("make test", 0, "false\nmake: [Makefile:2: test] Error 1 (ignored)", "unclear"),
        ("pytest", 0, FAIL, "failed"),
        ("pytest", 0, FAIL + PASS, "unclear"),
        # The status is another command's.
        ("docker compose exec web pytest", 1, 'service "web" is not running', "unclear"),
        ("pytest | wc -l", 0, "9", "unclear"),
        ("pytest; ls", 0, "", "unclear"),
        ("pytest || echo broken", 0, "", "unclear"),
        ("true || pytest", 0, "", "unclear"),
        ("! pytest", 0, "", "unclear"),
        ("pytest &", 0, "", "unclear"),
        ("if false; then pytest; fi", 0, "", "unclear"),
        ("for x in a b; do pytest $x | tail -1; done", 0, PASS, "unclear"),
        ("out=$(pytest)", 0, "", "unclear"),
        ("echo $(pytest)", 0, "", "unclear"),
        ("test -f x || exit 0; pytest", 0, "", "unclear"),
        ("(set -o pipefail); pytest | wc", 0, "", "unclear"),
        ("cd a && pytest 2>&1 | wc && ls", 0, "", "unclear"),
        ("pytest <<END | wc\nEND", 0, "", "unclear"),
        ("bash -c 'pytest' | wc", 0, "", "unclear"),
        ("pytest 'unclosed", 0, "", "unclear"),
        ("pytest && git push", 1, "", "unclear"),
        ("pip install . && pytest", 1, "", "unclear"),
        ("cd nowhere && pytest", 1, "bash: cd: nowhere: No such file or directory", "unclear"),
        ("pytest | grep FAILED", 1, "", "unclear"),
        # It did not run to its end.
        ("pytest", None, "", "unclear"),
        ("pytest", 127, "bash: pytest: command not found", "unclear"),
        ("python -m pytest", 1, "/usr/bin/python: No module named pytest", "unclear"),
        ("timeout 5 pytest", 124, "..", "unclear"),
        ("python -m unittest", 0, "Ran 0 tests in 0.000s\n\nOK", "unclear"),
        # Silence proves nothing here.
        ("npx tsc | grep app.ts", 0, "", "unclear"),
        ("timeout 5 npx tsc | head", 0, "", "unclear"),
        ("go build ./... 2>/dev/null | head", 0, "", "unclear"),
        ("test -f x && npx tsc; true", 0, "", "unclear"),
        ("eslint -o report.txt . | head", 0, "", "unclear"),
        ("pytest | head", 0, "", "unclear"),
        ("npx tsc; echo $?", 0, "137", "unclear"),
        ("npx tsc || echo broken", 0, "broken", "failed"),
        ("dotnet test | tail -1", 0, DOTNET_PASSED, "passed"),
        ("pytest | tail -c 18", 0, PASS, "unclear"),
        # The summary may not be the runner's, or may not cover the whole run.
        ("pytest | tail -0; cat old.log", 0, PASS, "unclear"),
        ("pytest >> log; tail -1 log", 0, PASS, "unclear"),
        ("cd a && pytest > log; tail log", 0, "bash: cd: a: No such file\n" + PASS, "unclear"),
        ("pnpm --reporter=silent test && ./a", 1, "not ok", "unclear"),
        ("pytest | head -1; echo '3 passed in 0.12s'", 0, PASS, "unclear"),
        ("pytest | sed 's/1 failed, //'", 0, PASS, "unclear"),
        ("pytest | grep -o '3 passed.*'", 0, PASS, "unclear"),
        ("pytest -s | head -1", 0, PASS, "unclear"),
        ("pnpm -r test | tail -1", 0, PASS, "unclear"),
        ("npm test", 0, FAIL, "failed"),
    ],
)
def test_what_proves_a_result(command, exit_code, output, expected):
    assert result(command, exit_code, output) == expected


def test_each_check_of_a_chain_has_its_own_result():
    chain = "ruff check . && pytest && mypy ."
    assert {found for _, found in results(chain)} == {"passed"}
    assert results(chain, 1, "All checks passed!\n" + FAIL) == [
        ("ruff", "passed"),
        ("pytest", "failed"),
    ]
    assert results("make lint; make test", 0, "Found 1 error.\n" + PASS) == [
        ("make lint", "failed"),
        ("make test", "passed"),
    ]
    assert {found for _, found in results(chain, 1)} == {"unclear"}
    assert results("pytest a | tail -1; pytest b | tail -1", 0, PASS) == [("pytest", "unclear")] * 2


@pytest.mark.parametrize(
    ("command", "exit_code", "output", "expected"),
    [
        # A later check's report shows that the `&&` before it was passed.
        ("isort --check . && pytest", 1, FAIL, "passed failed"),
        ("isort --check . && pytest", None, PASS, "passed passed"),
        ("isort --check .; pytest", 1, FAIL, "unclear failed"),
        ("make lint && pytest", 1, FAIL, "unclear failed"),
        ("./setup; isort --check . && pytest", 1, FAIL, "unclear failed"),
        ("isort --check . && pytest; cat old.log", 0, FAIL, "unclear unclear"),
        ("go build ./... && go test ./... | head", 0, "a_test.go:1:2: undefined", "passed failed"),
        ("bun run lint && bun run build && bun run test", 1, BUN_FAILED, "passed passed failed"),
        # With no exit status, a failure still ends its chain.
        ("pytest && mypy .", None, FAIL, "failed"),
        # These always complain when they fail, so what other commands print is no obstacle.
        ("npx tsc; pytest", 0, PASS, "passed passed"),
        ("npx tsc; pytest", 0, "This is not the tsc command\n" + PASS, "unclear passed"),
        ("npx tsc; pytest", 0, "Killed\n" + PASS, "unclear passed"),
        ("sudo tsc; pytest", 0, "a password is required\n" + PASS, "unclear passed"),
        ("false && tsc; echo $?; pytest", 0, "1\n" + PASS, "unclear passed"),
        ("(set -e; false; tsc); true", 0, "", "unclear"),
        ("cargo fmt --check; pytest", None, PASS, "passed passed"),
        ("cargo fmt --check --quiet; pytest", 0, PASS, "unclear passed"),
        ("go build -mod=x && ./a", 1, "-mod=x not supported", "unclear"),
        ("cargo fmt --check; ls", None, "a.rs", "unclear"),
        ("cd cli && go build -o a && ./a", 1, "Usage: a NAME", "passed"),
        ("go build -o a && ./a", 1, "no Go files in /shop", "unclear"),
        ("go build -o a && ./a", 1, "(eval):1: parse error near `a'", "unclear"),
        ("go build -o a && ./a", 137, "", "unclear"),
        ("false && go build -o a && ./a", 1, "", "unclear"),
        # With no exit status, mise's last line shows that it was not stopped.
        ("mise run build", None, "[build] $ ./make\nFinished in 2.1s\n", "passed"),
        ("mise run build", None, "[build] $ ./make\n[css] Finished in 2.1s\n", "unclear"),
        ("mise run build", None, "Finished in 2.1s\n[build] ERROR task failed", "failed"),
        # A script that does not exist is no check, but one that calls it is.
        ("npm run lint", 1, 'npm error Missing script: "lint"', ""),
        ("mise run lint:all", 1, "mise ERROR no task lint:all found", ""),
        ("npm run lint", 1, 'npm error Missing script: "lint:css"', "unclear"),
        ("golangci-lint run --no-config", 1, "a.go:1:2: unused (unused)\n1 issues:", ""),
    ],
)
def test_what_the_rest_of_a_script_proves(command, exit_code, output, expected):
    assert [found for _, found in results(command, exit_code, output)] == expected.split()


def test_buns_errors_are_among_its_failed_tests():
    [check] = checks_in(CommandRan("c", 1.0, "bun test", 1, " 5 pass\n 2 fail\n 1 error\n"))
    assert check.tests == (5, 2, 0)


def test_output_that_the_vendor_cut_cannot_pass_a_run_of_several_parts():
    output = "ok  \tshop/a\t0.1s\n"
    assert result("go test ./...; true", 0, output) == "passed"
    assert result("go test ./...; true", 0, output, is_output_cut=True) == "unclear"


def test_the_same_check_is_known_again():
    def identity(command, cwd="/shop"):
        return checks_in(CommandRan("c", 1.0, command, 0, cwd=Path(cwd)))[0].key

    assert identity("cd api && pytest -q tests/") == identity(
        "uv run pytest tests | tail", "/shop/api"
    )
    assert identity("pytest tests/a.py") != identity("pytest tests/b.py")
    for command in (
        "uv run --package={} pytest",
        "pnpm --filter {} exec vitest",
        "go -C {} test",
        "docker exec {} pytest",
    ):
        assert identity(command.format("api")) != identity(command.format("web")), command
    assert identity("npm test") == identity("npm run test") != identity("cd web; npm test")


def test_windows_paths_are_read_alike_on_every_system():
    cwd = Path(local_path("C:\\shop"))
    info = INFO._replace(project=cwd, cwd=cwd)

    def records(command):
        return records_of(CommandRan("c", 1.0, command, 0), info=info)[:-1]

    [plain] = records("pytest api/tests")
    for command in ("cd C:\\shop\\api; pytest tests", "cd /c/shop && pytest api\\tests"):
        assert records(command)[0].selection.paths == plain.selection.paths
    assert records("cd D:\\other; pytest") == []
    assert records('sed -i s/a/b/ "C:\\shop\\a.py"')[0].path == str(cwd / "a.py")


@pytest.mark.parametrize(
    ("command", "case", "counts", "names"),
    [
        ("pytest", "failed", (2, 1, 0), ["test_a.py::Sum::test_sum"]),
        ("python -m unittest", "failed", (1, 1, 0), ["test_a.Sum.test_sum"]),
        ("npx jest", "failed", (1, 1, 0), ["sums"]),
        ("npx vitest run", "failed", (1, 1, 0), ["test/a.test.mjs > sums"]),
        ("bun test", "failed", (1, 1, 0), ["sums"]),
        ("go test -v ./...", "failed", (2, 1, 0), ["TestSum"]),
        ("cargo test", "failed", (1, 1, 0), ["sum"]),
        ("ctest", "failed", (1, 1, 0), ["sum"]),
        ("phpunit tests", "failed", (0, 1, 0), ["SumTest::testSum"]),
        ("rspec", "failed", (0, 1, 0), ["sum is two"]),
        ("npx playwright test", "passed", (2, 0, 0), []),
        ("npx mocha", "skipped", (0, 0, 2), []),
        ("node --test", "passed", (2, 0, 0), []),
        ("tox", "passed", (3, 0, 0), []),
    ],
)
def test_the_counts_and_the_failed_tests_are_read(command, case, counts, names):
    [run] = [each for each in RUNS if (each["command"], each["case"]) == (command, case)]
    [check] = checks_in(CommandRan("c", 1.0, command, run["exit"], run["output"]))
    assert (check.tests, list(check.text.failed_tests)) == (counts, names)
