"""Parses a shell script into commands, and says how each affects its exit status and output."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

import tree_sitter_bash
from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

Words = tuple[str, ...]

_PARSER = Parser(Language(tree_sitter_bash.language()))
_MOST_BYTES, _MOST_COMMANDS = 200_000, 300
_POWERSHELL = r"Write-Host|Select-Object|Push-Location|\.exe['\"]"
_ALIASES = {"Set-Location": "cd", "Push-Location": "pushd", "Pop-Location": "popd"}
_SHELLS = ("sh", "bash", "zsh", "dash")
# This is the `-c` of a shell, alone or among other letters, as in `-lc`.
CODE_OPTION = r"-[eilux]*c[eilux]*"
# After `set -e`, a script stops at the first failure.
_ERREXIT = re.compile(r"set(?: \S+)*? (?:errexit|-\S*e)")
_SET_OR_ECHO = re.compile(rb"set|echo|Write-Host")
# The first is the status of the last command. The others are that of a pipeline's first program.
STATUS_VARIABLE = r"\$\?|\$\{(?:PIPESTATUS\[0|pipestatus\[1)\]\}|\$LASTEXITCODE"
# After one of these, the script's status may be that of anything.
_JUMPS = ("exit", "return", "trap", "exec", "eval", "alias")
_CHAINS = ("list", "pipeline", "redirected_statement")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")


class Command(Struct, frozen=True):
    """One simple command, and its place in the script."""

    words: Words = ()
    variables: Words = ()
    """The variables that are set for it, each as `NAME=value`."""
    folders: Words = ()
    """The folders that the `cd` commands before it named, each relative to the one before."""
    status_lines: Words = ()
    """The texts that an `echo` prints if this command passes, and if it fails. One may be empty.

    If they are set, the next three fields describe that printed status, and not the exit status.
    """
    must_pass: bool = True
    """Whether the script can only exit with 0 if this command ran and exited with 0."""
    can_fail: bool = True
    """Whether this command's failure can become the script's exit status."""
    must_run: bool = True
    """Whether the script can only exit with 0 if this command ran once, to its end."""
    is_repeated: bool = False
    """Whether it is in a loop or in the background, so that its output may be incomplete."""
    filters: tuple[Words, ...] = ()
    """The commands that its output is piped through."""
    is_filter: bool = False
    stdout: str | None = None
    """The file that its output overwrites, "" if it is hidden otherwise, or None if it is shown."""
    hides_errors: bool = False
    """Whether its standard error is sent somewhere other than its output or the terminal."""
    written: Words = ()
    """The files to which its output is redirected."""
    is_misread: bool = False
    """Whether the script has a syntax error, so that its words and redirects may be wrong."""

    @property
    def is_shown_whole(self) -> bool:
        return self.stdout is None and not (self.filters or self.is_repeated)


@lru_cache(maxsize=256)
def commands_of(script: str, caller: Command | None = None) -> list[Command] | None:
    """Returns the script's simple commands in order, or None if it is too long or too deep.

    `caller` is the `bash -c` that runs it.
    """
    if re.search(_POWERSHELL, script):
        # Simple PowerShell reads as bash, but for its call operator and its escapes.
        script = re.sub(r'(?m)(?<![^;\n]) *& (?=[\'"$])|`[nt"]', "", script)
    # The grammar misreads a script whose first line is only a backslash.
    source = script.removeprefix("\\\n").encode(errors="replace")
    if len(source) > _MOST_BYTES:
        return None
    root, place = _PARSER.parse(source).root_node, caller or Command()
    walk = _Walk(source, _Shell(place.folders, place.variables))
    try:
        commands = list(islice(walk.visit(root, place), _MOST_COMMANDS))
    except RecursionError:
        return None
    if len(commands) == _MOST_COMMANDS:
        return None
    if root.has_error or walk.is_misread:
        return [replace(e, must_pass=False, must_run=False, is_misread=True) for e in commands]
    jumps = {each.words for each in commands if each.words[0] in _JUMPS}
    if jumps == {("exit", "1")}:
        # An `exit 1`, as in `cd api || exit 1`, cannot be the cause of a status of 0.
        return [
            replace(e, must_run=False, can_fail=e.can_fail or e.words in jumps) for e in commands
        ]
    return [replace(e, must_pass=False, must_run=False) for e in commands] if jumps else commands


class _Shell(Struct):
    """The state that a command can change for later ones, unless it is in a subshell."""

    folders: Words
    exported: Words
    # The folder before the script's first one is unknown, so it gets a name of its own.
    last_folders: Words = ("-",)
    pushed: tuple[Words, ...] = ()
    has_pipefail: bool = False

    def change_folder(self, program: str, target: str) -> None:
        folders = self.last_folders if target == "-" else (*self.folders, target)
        if program == "pushd":
            self.pushed += (self.folders,)
        elif program == "popd" and self.pushed:
            folders, self.pushed = self.pushed[-1], self.pushed[:-1]
        self.folders, self.last_folders = folders, self.folders


class _Stage(NamedTuple):
    operator: str
    """The operator before this stage, such as `&&` or `|`."""
    node: Node
    redirects: tuple[Node, ...] = ()


class _Walk(Struct):
    """Walks a script's syntax tree in order, and yields its commands.

    Each `place` is a `Command` that holds the flags which come from the enclosing nodes.
    """

    source: bytes
    shell: _Shell
    echoes_pipe_status: bool = False
    is_misread: bool = False
    """Whether the grammar has read the script differently from a shell."""

    def visit(self, node: Node, place: Command) -> Iterator[Command]:
        if node.type in ("program", "subshell", "compound_statement"):
            yield from self._sequence(node, place)
        elif node.type in _CHAINS:
            yield from self._chain(_flatten(node), place)
        elif node.type == "command":
            yield from self._command(node, place)
        elif node.type != "function_definition":
            inner = replace(place, must_pass=False, must_run=False)
            if node.type in ("command_substitution", "process_substitution"):
                inner = replace(inner, stdout="")
            elif node.type.endswith(("for_statement", "while_statement")):
                inner = replace(inner, is_repeated=True)
            elif node.type == "declaration_command" and node.children[0].type == "export":
                self.shell.exported = self._variables(node)
            for child in node.named_children:
                yield from self.visit(child, inner)
            # An assignment, a test or an `if` has a status of its own.
            if node.type.endswith(("_statement", "_command")) and node.type != "unset_command":
                yield replace(place, words=("[",) if node.type == "test_command" else (":",))

    def _sequence(self, node: Node, place: Command) -> Iterator[Command]:
        before, is_top = replace(self.shell), node.type == "program"
        statements = [child for child in node.named_children if child.type != "comment"]
        # Only a `set` or an `echo` bears on the statements around it.
        words = [_words(e) if _SET_OR_ECHO.search(e.text or b"") else () for e in statements]
        has_errexit = any(_ERREXIT.match(" ".join(each)) for each in words)
        can_end = place.can_fail and has_errexit
        if has_errexit and not place.must_pass:
            place = replace(place, must_run=False)
        for statement, next_words in zip(statements, [*words[1:], None], strict=False):
            inner, following, echoed = place, statement.next_sibling, _echoed(next_words or ())
            status = re.search(STATUS_VARIABLE, echoed) if echoed and is_top else None
            if following and following.type == "&":
                inner = replace(
                    place, must_pass=False, can_fail=False, must_run=False, is_repeated=True
                )
            elif status and place.is_shown_whole:
                inner = replace(place, status_lines=(echoed, echoed), must_pass=True, can_fail=True)
            elif next_words is not None:
                # `set -e` has too many exceptions to prove a pass, but it can end the script here.
                inner = replace(place, must_pass=False, can_fail=can_end)
            if is_top:
                self.echoes_pipe_status = status is not None and status[0] != "$?"
            yield from self.visit(statement, inner)
        if node.type == "subshell":
            self.shell = before

    def _chain(self, stages: list[_Stage], place: Command) -> Iterator[Command]:
        """Yields the commands of pipelines that are joined by `&&` and `||`."""
        pipelines: list[list[_Stage]] = []
        for stage in stages:
            if pipelines and stage.operator in ("|", "|&"):
                pipelines[-1].append(stage)
            else:
                pipelines.append([stage])
        before_echo, echoes = _status_lines(pipelines, place)
        operators = [pipeline[0].operator for pipeline in pipelines]
        judged, outer = len(pipelines) - echoes, place
        # In `a && b; c`, only a message from `a` shows that `b` was skipped. `cd` prints one.
        follows_cd = True
        for index, pipeline in enumerate(pipelines):
            place = before_echo if index < judged else outer
            is_rescued = "||" in operators[index + 1 : judged if index < judged else None]
            is_needed = not is_rescued and operators[index] != "||"
            follows_cd &= operators[index] != "||"
            inner = replace(
                place,
                must_pass=place.must_pass and is_needed,
                can_fail=place.can_fail and not is_rescued,
                must_run=place.must_run and (follows_cd or (is_needed and place.must_pass)),
            )
            yield from self._pipeline(pipeline, inner)
            is_alone = follows_cd and not (pipeline[1:] or pipeline[0].redirects)
            follows_cd = is_alone and _words(pipeline[0].node)[:1] == ("cd",)

    def _pipeline(self, stages: list[_Stage], place: Command) -> Iterator[Command]:
        for index, stage in enumerate(stages):
            later = tuple(_words(each.node) for each in stages[index + 1 :])
            has_status = not later or self.shell.has_pipefail
            has_status = index == 0 if self.echoes_pipe_status else has_status
            inner = replace(
                place,
                must_pass=place.must_pass and has_status,
                can_fail=place.can_fail and has_status,
                filters=later + place.filters,
                is_filter=place.is_filter or index > 0,
            )
            redirects = (r for each in (*stages[index + 1 :], stage) for r in each.redirects)
            yield from self.visit(stage.node, _redirected(inner, redirects))

    def _command(self, node: Node, place: Command) -> Iterator[Command]:
        text = node.text or b""
        for child in node.named_children if b"(" in text else ():
            if child.named_child_count and b"(" in (child.text or b""):
                yield from self.visit(child, replace(place, can_fail=False))
        if not (words := _words(node)):
            return
        # The grammar reads the braces of `! { a; }` as commands, and can join two lines into one.
        gaps = (self.source[a.end_byte : b.start_byte] for a, b in pairwise(node.children))
        is_joined = b"\n" in text and any(gap.strip(b" \t")[:1] == b"\n" for gap in gaps)
        self.is_misread |= is_joined or words[0] in ("{", "}")
        place = _redirected(place, [c for c in node.children if c.type in _REDIRECTS])
        words = (_ALIASES.get(words[0], words[0]), *words[1:])
        if words[0] in ("cd", "pushd", "popd"):
            self.shell.change_folder(words[0], words[-1] if words[1:] else "~")
        elif words[0] == "set" and "pipefail" in words:
            is_on = words[words.index("pipefail") - 1].startswith("-")
            is_piped = place.is_filter or place.filters
            self.shell.has_pipefail = is_on and place.must_run and not is_piped
        variables = self._variables(node)
        place = replace(place, words=words, folders=self.shell.folders, variables=variables)
        if (code := _shell_code(words)) is None:
            yield place
            return
        caller = replace(place, must_run=place.must_run and place.must_pass, is_filter=False)
        if (commands := commands_of(code, caller)) is None:
            raise RecursionError
        yield from commands

    def _variables(self, node: Node) -> Words:
        own = [_text(each) for each in node.children if each.type == "variable_assignment"]
        return (*self.shell.exported[-_MOST_COMMANDS:], *own)


def _flatten(node: Node, operator: str = "") -> list[_Stage]:
    """Lists the commands that `&&`, `||` and `|` join, from left to right.

    The grammar reads `a && b 2>&1 | c` as `((a && b) 2>&1) | c`. The shell gives both the redirect
    and the pipe to `b` alone, so we ignore how the tree is nested.
    """
    if node.type not in _CHAINS:
        return [_Stage(operator, node)]
    stages: list[_Stage] = []
    for child in node.children:
        if child.type in _REDIRECTS and stages:
            # The rest of a here-document's line is parsed as a part of its redirect.
            own = (child, *child.children_by_field_name("redirect"))
            stages[-1] = stages[-1]._replace(redirects=stages[-1].redirects + own)
            joint, right = map(child.child_by_field_name, ("operator", "right"))
            pipe = next((each for each in child.children if each.type == "pipeline"), None)
            if rest := right or pipe:
                stages += _flatten(rest, joint.type if joint else "")
        elif not child.is_named:
            operator = child.type
        elif child.type not in ("comment", *_REDIRECTS):
            stages += _flatten(child, operator)
    return stages


def _echoed(words: Words) -> str:
    return " ".join(words[1:]) if words[:1] in (("echo",), ("Write-Host",)) else ""


def _status_lines(pipelines: list[list[_Stage]], place: Command) -> tuple[Command, int]:
    """Reads the `&& echo PASS || echo FAIL` at the end of a chain, or either half of it.

    Returns the place of the commands before these, and the number of `echo` commands.
    """
    lines: dict[str, str] = {}
    rest = list(pipelines)
    for operator in ("||", "&&"):
        last, *piped = rest[-1] if rest[1:] else [None]
        is_plain = last and last.operator == operator and not (piped or last.redirects)
        if last and is_plain and (text := _echoed(_words(last.node))):
            lines[operator] = text
            rest.pop()
    # The script's own status says more than `&& echo PASS` does.
    if not (lines and place.is_shown_whole) or (place.must_pass and "||" not in lines):
        return place, 0
    both = lines.get("&&", ""), lines.get("||", "")
    return replace(place, status_lines=both, must_pass=True, can_fail=True), len(lines)


def _shell_code(words: Words) -> str | None:
    """Returns the script that a command such as `bash -o pipefail -c '...'` runs."""
    if os.path.basename(words[0]) not in _SHELLS:
        return None
    for index, word in enumerate(words[1:-1], 1):
        if re.fullmatch(CODE_OPTION, word):
            return ("set -o pipefail\n" if "pipefail" in words[:index] else "") + words[index + 1]
        if not (word.startswith("-") or word == "pipefail"):
            break
    return None


def _redirected(place: Command, redirects: Iterable[Node]) -> Command:
    for redirect in redirects:
        target = redirect.child_by_field_name("destination")
        operator = next((child.type for child in redirect.children if not child.is_named), "")
        descriptor = redirect.child_by_field_name("descriptor")
        name = _text(target) if target else ""
        is_joining = operator == ">&" and name in ("1", "2")
        if redirect.type != "file_redirect" or ">" not in operator or is_joining:
            continue
        if descriptor and _text(descriptor) != "1":
            place = replace(place, hides_errors=True)
        else:
            # A file that is appended to may hold an older run.
            stdout = "" if operator.endswith(">>") else name
            place = replace(place, stdout=stdout, written=(*place.written, name))
    return place


def _words(node: Node) -> Words:
    name = node.child_by_field_name("name") if node.type == "command" else None
    return tuple(map(_text, (name, *node.children_by_field_name("argument")))) if name else ()


def _text(node: Node) -> str:
    """Returns a word without its quotes. Variables stay as they are written."""
    text, kind = (node.text or b"").decode(errors="replace"), node.type
    if kind in ("command_name", "concatenation") and ('"' in text or "'" in text):
        return "".join(map(_text, node.children))
    return text[1:-1] if kind in ("string", "raw_string") else text.replace("\\ ", " ")
