"""A program that plays Claude Code in a tmux pane, and notes where each key lands.

Run it with its config folder, its number and a socket. Each connection gives one order as a line of
JSON, and gets the notes back once tmux has drawn the result.
"""

import json
import os
import re
import select
import socket
import sys
import termios
import time
import tty
from pathlib import Path

from taskpanel.vendors.claude.stand_in import StandIn

_INPUT = re.compile(r"\x1b\[200~.*?\x1b\[201~|\x1b\[\d+;\d+R|\x1b\[[A-Z]|[^\x1b]", re.DOTALL)
_MOVES = {"\x1b[A": -1, "\x1b[B": 1, "\x1b[D": -1, "\x1b[C": 1}
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_SAVE_CURSOR, _BOX_ROWS = "\x1b7", 4


class Program:
    def __init__(self, config, number):
        cwd = config.parent / f"project{number}"
        self.files = StandIn(config, number, cwd, cwd.name, "main", time.time)
        self.notes, self.prompts, self.unread, self.reports = [], [], "", 0
        self.banner, self.field_hint, self.explains_choices = "", "", False
        self.hint, self.long_paste, self.undrawn = 'Try "fix the tests"', "\0", ""
        self.misreads_enter = False
        self.rest()

    def enter(self, place, later=()):
        self.place, self.later, self.cursor, self.typed = place, list(later), 0, ""

    def rest(self, message="All done"):
        self.files.rest(message)
        self.enter("idle")

    def work(self):
        self.files.edit("a.py")
        self.enter("working")

    def change(self, path, text):
        self.files.change(path, "", text)
        self.enter("working")

    def run(self, command, output, exit_code):
        self.files.run(command, output, exit_code)
        self.misreads_enter = False
        self.rest()

    def ask(self, command, *later):
        """Asks to run each command in turn, as soon as the one before is answered."""
        self.files.edit("a.py")
        self.files.ask_to_run(command)
        self.enter(f"run {command}", later)

    def question(self, *questions):
        """Asks all in one dialog. The third choice of each is a text field."""
        self.files.edit("a.py")
        self.files.ask_question(questions[0])
        self.enter(f"ask {questions[0]}", questions[1:])

    def open_menu(self):
        """Opens a menu of which the files say nothing."""
        self.enter("menu")

    def open_search(self):
        """Opens a menu with a search field, of which the files say nothing."""
        self.enter("search")

    def leave_in_box(self, text):
        """Types into the message box, as its own user would. A first `!` starts shell mode."""
        self.typed += text

    def type_unseen(self, text):
        """Takes keys, but draws them only with the next one."""
        self.undrawn = text

    def set(self, name, value):
        setattr(self, name, value)

    def go_deaf(self):
        """Takes messages, and writes none of them to the transcript."""
        self.files.prompt = lambda text: None

    def record_prompts_as(self, text):
        prompt = self.files.prompt
        self.files.prompt = lambda _: prompt(text)

    def take(self, key):
        self.notes.append([self.place, key])
        is_field = self.place.startswith("ask") and self.cursor == 2
        if self.place == "menu":
            return
        if key in _MOVES:
            self.cursor = max(min(self.cursor + _MOVES[key], 2), 0)
        elif key == "\r" and self.place == "idle" and self.misreads_enter:
            self.typed, self.misreads_enter = self.typed + "\n", False
        elif key == "\r" and self.place == "idle":
            if self.typed.startswith("!"):
                self.notes[-1][0] = "shell"
            self.prompts.append(self.typed)
            self.files.prompt(self.typed)
            self.enter("working")
        elif self.place in ("idle", "working", "search") or (is_field and key != "\r"):
            text = key.removeprefix(_PASTE_START).removesuffix(_PASTE_END).replace("\r", "\n")
            self.long_paste = text if text.count("\n") > 9 else self.long_paste
            self.typed, self.undrawn = self.typed + self.undrawn + text, ""
        elif key in "123\r" and not self.later:
            self.work()
        elif key in "123\r" and self.place.startswith("run"):
            self.ask(*self.later)
        elif key in "123\r":
            self.enter(f"ask {self.later[0]}", self.later[1:])

    def draw(self):
        if self.place in ("idle", "working"):
            lines = ["Thinking" if self.place == "working" else "", *self.box(), "? for help"]
        elif self.place == "search":
            lines = ["Resume a session", f"> {self.typed}", "enter resume · esc exit"]
        else:
            lines = [f"{self.banner}\x1b[1m{self.place}\x1b[m"]
            if self.explains_choices:
                lines.append(f"About choice {self.cursor + 1}")
            field = (self.typed or "Something else") + self.field_hint
            for at, choice in enumerate(["Yes", "No", field]):
                lines.append(
                    f"\x1b[36m{at + 1}. {choice}\x1b[m"
                    if at == self.cursor
                    else f"{at + 1}. {choice}"
                )
        screen = "\x1b[H\x1b[2J" + "\n".join(lines).replace("\n", "\r\n")
        os.write(1, (screen + ("\x1b8" if _SAVE_CURSOR in screen else "")).encode())

    def box(self):
        """Draws the message box. Like the real one, it shortens a long paste and can scroll."""
        is_shell = self.typed.startswith("!")
        text = self.typed.removeprefix("!").replace(self.long_paste, "[Pasted text #1]")
        rows = f"{'!' if is_shell else '❯'} {text}".replace("\n", "\n  ").split("\n")
        rows[-1] += _SAVE_CURSOR + ("" if self.typed else f"\x1b[2m{self.hint}\x1b[m")
        more = f" ↑ {len(rows) - _BOX_ROWS} more " if len(rows) > _BOX_ROWS else ""
        top, bottom = (f"\x1b[{35 if is_shell else 37}m───{each}───\x1b[m" for each in (more, ""))
        return [top, *rows[-_BOX_ROWS:], bottom]

    def read_keys(self):
        self.unread += os.read(0, 2**16).decode()
        while found := _INPUT.match(self.unread):
            self.unread = self.unread[found.end() :]
            if re.fullmatch(r"\x1b\[\d+;\d+R", found[0]):
                self.reports += 1
            else:
                self.take(found[0])
                self.draw()

    def catch_up(self):
        """tmux reports the cursor only after all that we wrote, and all keys that it has sent."""
        wanted = self.reports + 1
        os.write(1, b"\x1b[6n")
        while self.reports < wanted:
            self.read_keys()


def main(config, number, address):
    tty.setraw(0, termios.TCSANOW)
    os.write(1, b"\x1b[?2004h")
    program = Program(Path(config), int(number))
    program.draw()
    server = socket.create_server(address, family=socket.AF_UNIX)
    while True:
        if 0 in select.select([0, server], [], [])[0]:
            program.read_keys()
            continue
        with server.accept()[0] as connection, connection.makefile("rw") as stream:
            order, *arguments = json.loads(stream.readline())
            program.catch_up()
            if order != "notes":
                getattr(program, order)(*arguments)
                program.draw()
            program.catch_up()
            print(json.dumps([os.getpid(), program.notes, program.prompts]), file=stream)


if __name__ == "__main__":
    main(*sys.argv[1:])
