"""Records runners.json: the real output of each runner on a passing and a failing project.

Run it with the runners on PATH and their npm packages in NODE_MODULES:

    NODE_MODULES=path/to/node_modules python tests/work/record_runners.py
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

# In each file, ANSWER is a number in the passing project, and a text in the failing one.
PYTHON = {
    "test_a.py": "import unittest\n\n\nclass Sum(unittest.TestCase):\n"
    "    def test_one(self) -> None:\n        self.assertTrue(True)\n\n"
    "    def test_sum(self) -> None:\n        total: int = ANSWER\n"
    "        self.assertEqual(total, 2)\n",
    "test_b.py": "def test_other() -> None:\n    pass\n",
}
LINT = {"a.py": "print(NAME)\n"}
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
    "src/lib.rs": "#[test]\nfn one() {}\n",
}
RUST_TESTS = RUST | {"tests/sum.rs": '#[test]\nfn sum() { assert_eq!(stringify!(ANSWER), "2"); }\n'}
RUST_TYPES = RUST | {"src/lib.rs": "pub fn total() -> i32 {\n    ANSWER\n}\n"}
GO_TEST = 'package {}\n\nimport "testing"\n\nfunc TestSum(t *testing.T) {{ {} }}\n'
GO = {"go.mod": "module shop\n\ngo 1.21\n"}
GO_TESTS = GO | {
    "a/a_test.go": GO_TEST.format("a", ""),
    "b/b_test.go": GO_TEST.format("b", "if any(ANSWER) != 2 { t.Fail() }"),
    "c/c_test.go": GO_TEST.format("c", ""),
}
GO_TYPES = GO | {"a.go": "package shop\n\nvar Total int = ANSWER\n"}
C = {"a.c": "int main(void) { return NAME; }\n", "Makefile": "a: a.c\n\tcc -o a a.c\n"}
CMAKE = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(shop NONE)\nenable_testing()\n"
    "add_test(sum test ANSWER = 2)\nadd_test(one true)\n"
}
RSPEC = {"spec/a_spec.rb": 'describe("sum") { it("is two") { expect(ANSWER).to eq(2) } }\n'}
MINITEST = {
    "test/a_test.rb": 'require "minitest/autorun"\n'
    "class SumTest < Minitest::Test\n  def test_sum = assert_equal(2, ANSWER)\nend\n"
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
    test = header + 'it("sums", () => { if (%s !== 2) throw new Error("wrong"); });\n'
    return {f"test/a.test.{extension}": test % "ANSWER", f"test/b.test.{extension}": test % "2"}


def package(**scripts):
    return {"package.json": json.dumps({"name": "shop", "version": "1.0.0", "scripts": scripts})}


PROJECTS = {
    "pytest": PYTHON,
    "pytest -q": PYTHON,
    "python -m pytest -v": PYTHON,
    "python -m unittest": PYTHON,
    "mypy .": PYTHON,
    "ruff check .": LINT,
    "ruff format --check .": {"a.py": "total =SPACE2\n"},
    "npx tsc --noEmit": TYPESCRIPT | package(),
    "npm run typecheck": TYPESCRIPT | package(typecheck="tsc --noEmit"),
    "npx eslint .": ESLINT | package(),
    "npx jest": javascript("") | package(),
    "npm test": javascript("") | package(test="jest"),
    "npm run check": javascript("") | TYPESCRIPT | package(check="jest b.test && tsc --noEmit"),
    "npx vitest run": javascript('import {it} from "vitest";\n', "mjs") | package(),
    "npx mocha": javascript("") | package(),
    "node --test": javascript('const {it} = require("node:test");\n'),
    "node --test --test-reporter=spec": javascript('const {it} = require("node:test");\n'),
    "cargo test": RUST_TESTS,
    "cargo test --no-fail-fast": RUST_TESTS,
    "cargo build": RUST_TYPES,
    "cargo clippy -- -D warnings": RUST_TYPES,
    "go test ./...": GO_TESTS,
    "go test -v ./...": GO_TESTS,
    "go build ./...": GO_TYPES,
    "go vet ./...": GO_TYPES,
    "gcc -o a a.c": C,
    "ctest": CMAKE,
    "rspec": RSPEC,
    "ruby -Itest test/a_test.rb": MINITEST,
    "mvn -B compile": MAVEN,
    "make": C,
    "make test": PYTHON | {"Makefile": "test:\n\tpytest -q\n"},
    "make check": PYTHON | {"Makefile": "check:\n\tpytest -q test_b.py\n\t@test ANSWER = 2\n"},
}
PASSING = {"ANSWER": "2", "NAME": "0", "SPACE": " "}
FAILING = {"ANSWER": '"three"', "NAME": "missing", "SPACE": ""}


def record(command, files, values):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(re.sub("|".join(values), lambda m: values[m[0]], text))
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
    return {"command": command, "exit": run.returncode, "output": output}


if __name__ == "__main__":
    runs = [
        record(*project, values) for project in PROJECTS.items() for values in (PASSING, FAILING)
    ]
    text = json.dumps(runs, indent=1, ensure_ascii=False)
    Path(__file__).with_name("runners.json").write_text(text + "\n")
