"""Defines every setting, with its default."""

from typing import Literal, NamedTuple


class Remote(NamedTuple):
    """Another machine or a container that runs its own taskpanel."""

    name: str
    transport: str
    """This is `ssh`, `docker` or `podman`."""
    target: str
    """This is the host or the container."""
    user: str | None = None
    taskpanel: str = "taskpanel"


class Settings(NamedTuple):
    config_dir: str | None = None
    config_dirs: tuple[str, ...] = ()
    """These are more of Claude Code's folders, for people with several accounts."""
    no_reset: bool = False
    read_only: bool = False
    no_history: bool = False
    bell: bool = False
    ascii: bool = False
    mouse: bool = True
    notify: bool = False
    on_event: str | None = None
    reset_delay: float = 5.0
    history_days: float = 90.0
    import_history: bool = True
    pane_size: str | None = None
    """This is the size of the pane that `beside` opens, in cells ("48") or as a share ("35%")."""
    pane_side: Literal["right", "left", "top", "bottom"] = "right"
    keys: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """This pairs the name of each action that the user has rebound with its keys."""
    checks: tuple[str, ...] = ()
    """The first words of the user's own commands that count as checks."""
    remotes: tuple[Remote, ...] = ()

    @property
    def resets(self) -> bool:
        return not (self.no_reset or self.read_only or self.no_history)
