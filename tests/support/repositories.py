"""Scratch git repositories."""

import os
import subprocess

from tests.support.programs import require

_WHO = "-c", "user.name=Test", "-c", "user.email=test@example.com"


class Repository:
    def __init__(self, top):
        self.top = top

    @classmethod
    def create(cls, top, files=None):
        top.mkdir(parents=True, exist_ok=True)
        made = cls(top)
        made.git("init", "-q", "-b", "main")
        made.git("config", "core.autocrlf", "false")
        if files:
            made.commit("Begin", files, at=1_000_000_000)
        return made

    def git(self, *arguments, at=None, stdin=b""):
        """Runs git as its user would, with none of our guards. `at` is the time that it records."""
        dates = {f"GIT_{who}_DATE": f"{int(at)} +0000" for who in ("AUTHOR", "COMMITTER") if at}
        done = subprocess.run(
            [require("git"), "-C", self.top, *_WHO, "-c", "protocol.file.allow=always", *arguments],
            input=stdin,
            capture_output=True,
            env=os.environ | dates,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def write(self, files):
        """Writes each file, or deletes it for None."""
        for name, text in files.items():
            path = self.top / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
            else:
                path.write_bytes(text.encode() if isinstance(text, str) else text)

    def commit(self, subject, files, at=None):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-q", "-m", subject, at=at)
        return self.head

    @property
    def head(self):
        return self.git("rev-parse", "HEAD").strip()

    def paths(self, *names):
        return {str(self.top / name) for name in names}
