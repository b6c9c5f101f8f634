"""Records runners.json: real output of each runner as it passes, fails, finds nothing and skips.

Run it with the runners on PATH and their npm packages in NODE_MODULES. With commands as arguments,
it records only those anew:

    NODE_MODULES=path/to/node_modules python tests/work/record_runners.py "npx jest"
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# In each file, ANSWER is a number in the passing project, and a text in the failing one. The text
# between « and » skips a test, and a file that has these marks is left out to find nothing.
PYTHON = {
    "test_a.py": "import unittest\n\n\n«@unittest.skip('later')\n»class Sum(unittest.TestCase):\n"
    "    def test_one(self) -> None:\n        self.assertTrue(True)\n\n"
    "    def test_sum(self) -> None:\n        total: int = ANSWER\n"
    "        self.assertEqual(total, 2)\n",
    "test_b.py": "«import pytest\n@pytest.mark.skip\n»def test_other() -> None:\n    pass\n",
}
TYPES = {"a.py": "total: int = ANSWER\n"}
SPACING = {"a.py": "total =SPACE2\n«»"}
TOX = {"tox.ini": "[testenv]\nskip_install = true\nallowlist_externals = *\ncommands = pytest -q\n"}
PRE_COMMIT = {
    ".pre-commit-config.yaml": "repos: [{repo: local, hooks: [{id: ruff, name: ruff, "
    "entry: ruff check -q, language: system, types: [python]}]}]"
}
PHP = {
    "tests/SumTest.php": "<?php class SumTest extends PHPUnit\\Framework\\TestCase { function "
    "testSum() { «$this->markTestSkipped(); »$this->assertSame(2, ANSWER); } }\n",
    "tests/.keep": "",
}
DOTNET = {
    "shop.csproj": '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><TargetFramework>'
    "net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework></PropertyGroup></Project>",
    "nuget.config": "<configuration><packageSources><clear/></packageSources></configuration>",
    "Sum.cs": "public class Sum { public int Total = ANSWER; }\n",
}
LINT = {"a.py": "print(NAME)\n«»"}
TYPESCRIPT = {
    "tsconfig.json": '{"compilerOptions": {"types": []}, "files": ["a.ts"]}',
    "a.ts": "export const total: number = ANSWER;\n",
}
ESLINT = {
    "eslint.config.mjs": 'export default [{rules: {"no-undef": "error"}}];',
    "a.js": "export const total = NAME;\n",
}
RUST = {
    "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "",
}
RUST_TESTS = RUST | {
    "tests/one.rs": "«#[ignore]»#[test]\nfn one() {}\n",
    "tests/sum.rs": '«#[ignore]»#[test]\nfn sum() { assert_eq!(stringify!(ANSWER), "2"); }\n',
}
RUST_TYPES = RUST | {"src/lib.rs": "pub fn total() -> i32 {\n    ANSWER\n}\n"}
GO_TEST = 'package {}\n\nimport "testing"\n\nfunc TestSum(t *testing.T) {{ «t.Skip(); »{} }}\n'
GO = {"go.mod": "module shop\n\ngo 1.21\n"}
GO_TESTS = GO | {
    "shop.go": "package shop\n",
    "a/a_test.go": GO_TEST.format("a", ""),
    "b/b_test.go": GO_TEST.format("b", "if any(ANSWER) != 2 { t.Fail() }"),
    "c/c_test.go": GO_TEST.format("c", ""),
}
GO_TYPES = GO | {"a.go": "package shop\n\nvar Total int = ANSWER\n"}
C = {"a.c": "int main(void) { return NAME; }\n", "Makefile": "a: a.c\n\tcc -o a a.c\n"}
CMAKE = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(shop NONE)\nenable_testing()\n"
    "include(tests.cmake OPTIONAL)\n",
    "tests.cmake": "add_test(sum test ANSWER = 2)\nadd_test(one true)\n"
    "«set_tests_properties(sum one PROPERTIES SKIP_RETURN_CODE 0)»\n",
}
RSPEC = {"spec/a_spec.rb": 'describe("sum") { «x»it("is two") { expect(ANSWER).to eq(2) } }\n'}
MINITEST = {
    "test/all_test.rb": 'require "minitest/autorun"\nDir["./test/sum.rb"].each { require _1 }\n',
    "test/sum.rb": "class SumTest < Minitest::Test\n"
    "  def test_sum = («skip; »assert_equal(2, ANSWER))\nend\n",
}
MAVEN_PLUGIN = "<plugin><artifactId>maven-{}-plugin</artifactId><version>{}</version></plugin>"
MAVEN = {
    "pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>shop</groupId>"
    "<artifactId>shop</artifactId><version>1</version><build><plugins>"
    + MAVEN_PLUGIN.format("resources", "3.3.1")
    + MAVEN_PLUGIN.format("compiler", "3.13.0")
    + "</plugins></build></project>",
    "src/main/java/Sum.java": "class Sum { int total = ANSWER; }\n",
}


def javascript(header, extension="js"):
    test = header + 'it«.skip»("sums", () => { if (%s !== 2) throw new Error("wrong"); });\n'
    return {f"test/a.test.{extension}": test % "ANSWER", f"test/b.test.{extension}": test % "2"}


def package(**scripts):
    return {"package.json": json.dumps({"name": "shop", "version": "1.0.0", "scripts": scripts})}


PROJECTS = {
    "pytest": PYTHON,
    "pytest -q": PYTHON,
    "python -m pytest -v": PYTHON,
    "python -m unittest": PYTHON,
    "tox": PYTHON | TOX,
    "mypy .": TYPES,
    "npx pyright": TYPES | package(),
    "ruff check .": LINT,
    "flake8": {"a.py": "print(NAME)\n"},
    "pre-commit run -a": LINT | PRE_COMMIT,
    "ruff format --check .": SPACING,
    "black --check .": SPACING,
    "npx prettier --check a.js": {"a.js": "total =SPACE2;\n"} | package(),
    "npx biome lint .": {"a.js": "export const same = (a) => a === NAME; DEBUG\n"} | package(),
    "npx vite build": {"index.html": '<script type="module">let a = 1; BROKEN</script>'}
    | package(),
    "npx tsc --noEmit": TYPESCRIPT | package(),
    "npm run typecheck": TYPESCRIPT | package(typecheck="tsc --noEmit"),
    "npx eslint .": ESLINT | package(),
    "npx jest": javascript("") | package(),
    "npm test": javascript("") | package(test="jest"),
    "pnpm --filter shop test": {
        f"web/{name}": text for name, text in (javascript("") | package(test="jest")).items()
    }
    | {"pnpm-workspace.yaml": "packages: [web]", "package.json": "{}"},
    "bun test": javascript('import {it} from "bun:test";\n') | package(),
    "bun run test": javascript('import {it} from "bun:test";\n') | package(test="bun test"),
    "npx playwright test": javascript('const it = require("@playwright/test").test;\n') | package(),
    "npm run check": {"b.test.js": 'it("is", () => {});'}
    | TYPESCRIPT
    | package(check="jest b.test && tsc --noEmit"),
    "npx vitest run": javascript('import {it} from "vitest";\n', "mjs") | package(),
    "npx mocha": javascript("") | package(),
    "node --test": javascript('const {it} = require("node:test");\n'),
    "node --test --test-reporter=spec": javascript('const {it} = require("node:test");\n'),
    "cargo test": RUST_TESTS,
    "cargo test --no-fail-fast": RUST_TESTS,
    "cargo build": RUST_TYPES,
    "cargo clippy -- -D warnings": RUST_TYPES,
    # Without -v, Go does not say that it skipped a test.
    "go test ./...": {name: re.sub("«.*»", "«»", text) for name, text in GO_TESTS.items()},
    "go test -v ./...": GO_TESTS,
    "mise run test": GO_TESTS | {"mise.toml": '[tasks.test]\nrun = "go test -v ./..."\n'},
    "golangci-lint run": GO_TYPES,
    "go build ./...": GO_TYPES,
    "go vet ./...": GO_TYPES,
    "gcc -o a a.c": C,
    "ctest": CMAKE,
    "rspec": RSPEC,
    "ruby test/all_test.rb": MINITEST,
    "phpunit tests": PHP,
    "dotnet build": DOTNET,
    "bash -n a.sh": {"a.sh": "echo 1; BROKEN\n"},
    "mvn -B compile": MAVEN,
    "make": C,
    "make test": PYTHON | {"Makefile": "test:\n\tpytest -q\n"},
    "make check": {"test_b.py": "def test(): pass\n"}
    | {"Makefile": "check:\n\tpytest -q test_b.py\n\t@test ANSWER = 2\n"},
}
PASSING = {"ANSWER": "2", "NAME": "0", "SPACE": " ", "DEBUG": "", "BROKEN": ""}
FAILING = {"ANSWER": '"three"', "NAME": "missing", "SPACE": "", "DEBUG": "debugger;", "BROKEN": ")"}


def cases(files):
    """Yields the files of each case that the project has."""
    marked = {name for name, text in files.items() if "«" in text}
    plain = {name: re.sub("(?s)«.*?»", "", text) for name, text in files.items()}
    yield "passed", plain, PASSING
    yield "failed", plain, FAILING
    if marked:
        yield "nothing", {name: plain[name] for name in files if name not in marked}, PASSING
    if any("«»" not in files[name] for name in marked):
        yield "skipped", {name: re.sub("[«»]", "", text) for name, text in files.items()}, PASSING


def record(command, case, files, values):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(re.sub("|".join(values), lambda m: values[m[0]], text))
        if PRE_COMMIT.keys() & files:
            subprocess.run("git init -q && git add .", shell=True, cwd=folder, check=True)
        if "package.json" in files:
            Path(folder, "node_modules").symlink_to(os.environ["NODE_MODULES"])
        if "CMakeLists.txt" in files:
            subprocess.run(["cmake", "."], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        if "pom.xml" in files:
            # The first run downloads Maven's plugins, which is not worth recording.
            subprocess.run(command, shell=True, cwd=folder, stdout=subprocess.DEVNULL)
        run = subprocess.run(
            f"{command} 2>&1", shell=True, cwd=folder, stdout=subprocess.PIPE, text=True
        )
    output = run.stdout.replace(folder, "/home/me/shop")
    output = re.sub(r"[\w./-]*/(node_modules|bin/python|lib/python)", r"/home/me/\1", output)
    return {"command": command, "case": case, "exit": run.returncode, "output": output}


if __name__ == "__main__":
    path = Path(__file__).with_name("runners.json")
    runs = [run for run in json.loads(path.read_text("utf-8")) if run["command"] in PROJECTS]
    for command in sys.argv[1:] or PROJECTS:
        runs = [run for run in runs if run["command"] != command]
        runs += [record(command, *case) for case in cases(PROJECTS[command])]
    runs.sort(key=lambda run: list(PROJECTS).index(run["command"]))
    path.write_text(json.dumps(runs, indent=1, ensure_ascii=False) + "\n", "utf-8")
