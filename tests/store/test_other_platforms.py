"""Our watcher behind watchdog's own macOS and Windows code, with the system's part stood in for."""

import importlib.util
import os
import sys
from pathlib import Path
from queue import Empty
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import watchdog.observers
from watchdog.observers.api import EventQueue, ObservedWatch

from taskpanel.store import observer, watcher
from tests.support.ledgers import put

fcntl = pytest.importorskip("fcntl", reason="Windows has no fcntl, which the stand-ins need")
pytestmark = pytest.mark.own_platform


class Flags(SimpleNamespace):
    def __getattr__(self, _name):
        return False


def load_backend(name):
    path = Path(watchdog.observers.__file__).with_name(f"{name}.py")
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
    module.__spec__.loader.exec_module(module)
    return module


def listen(monkeypatch, platform, emitter_class, folder, watched):
    """The emitter for `watched`, and a function that gives what our watcher made of its events."""
    heard, queue, system = [], EventQueue(), Mock()
    system.stopped_event.wait.return_value = True
    monkeypatch.setattr(observer, "new_observer", lambda: system)
    monkeypatch.setattr(watcher, "_new_backend", observer.ObserverBackend)
    ours = watcher.Watcher().new_watch(
        lambda path, _: heard.append(os.path.basename(path)), lambda: heard.append("rescan")
    )
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        ours.watch([folder])
    call = {each.args[1]: each for each in system.schedule.call_args_list}[str(watched)]

    def deliver():
        while not queue.empty():
            call.args[0].dispatch(queue.get()[0])
        return set(heard)

    return emitter_class(queue, ObservedWatch(watched, recursive=False), **call.kwargs), deliver


@pytest.fixture
def on_macos(monkeypatch):
    monkeypatch.setitem(sys.modules, "_watchdog_fsevents", Mock())

    def start(folder, watched, on_disk=None):
        def path_of(descriptor, _command, buffer):
            near = [folder, *folder.parents]
            opened = next(p for p in near if p.exists() and os.path.samefile(descriptor, p))
            spelt = on_disk if on_disk and opened == folder else opened
            return os.fsencode(spelt).ljust(len(buffer), b"\0")

        monkeypatch.setattr(fcntl, "F_GETPATH", 50, raising=False)
        monkeypatch.setattr(fcntl, "fcntl", path_of)
        emitter_class = load_backend("fsevents").FSEventsEmitter
        emitter, deliver = listen(monkeypatch, "darwin", emitter_class, folder, on_disk or watched)

        def report(*paths, **flags):
            native = [Flags(path=str(path), inode=hash(paths), **flags) for path in paths]
            emitter.queue_events(0, native)
            return deliver()

        return report

    return start


@pytest.fixture
def winapi(monkeypatch):
    module = Mock(WATCHDOG_FILE_NOTIFY_FLAGS=0x17F, FILE_NOTIFY_CHANGE_LAST_ACCESS=0x20)
    module._require_notify_filter = int
    monkeypatch.setitem(sys.modules, "watchdog.observers.winapi", module)
    monkeypatch.setattr(watchdog.observers, "winapi", module, raising=False)
    backend = load_backend("read_directory_changes")
    monkeypatch.setitem(sys.modules, "watchdog.observers.read_directory_changes", backend)
    return backend


@pytest.fixture
def on_windows(monkeypatch, winapi):
    def report(folder, watched, name, flag):
        emitter, deliver = listen(monkeypatch, "win32", winapi.WindowsApiEmitter, folder, watched)
        emitter._reader = Mock(get_events=lambda _: [Flags(src_path=name, **{flag: True})])
        emitter.queue_events(0)
        return deliver()

    return report


def test_on_macos_the_lists_folder_appearing_is_noticed(on_macos, folder):
    folder.parent.mkdir(parents=True)
    report = on_macos(folder, folder.parent)
    folder.with_name("other").mkdir()
    assert report(folder.with_name("other"), is_directory=True, is_created=True) == set()
    folder.mkdir()
    assert report(folder, is_directory=True, is_created=True) == {"rescan"}


def test_on_macos_a_new_list_stirs_a_watcher_of_all_lists(on_macos, folder):
    folder.mkdir(parents=True)
    report = on_macos(folder.parent, folder.parent)
    assert report(folder, is_directory=True, is_created=True) == {"."}


def test_on_macos_an_update_by_rename_names_its_file_and_causes_no_rescan(on_macos, folder):
    path = put(folder, 1)
    heard = on_macos(folder, folder)(folder / "1.json.tmp.1.0", path, is_renamed=True)
    assert "1.json" in heard
    assert "rescan" not in heard


@pytest.mark.parametrize(("typed", "on_disk"), [("work", "Work"), ("caf\u00e9", "cafe\u0301")])
def test_on_macos_a_folder_is_heard_however_the_disk_spells_it(on_macos, tmp_path, typed, on_disk):
    put(tmp_path / typed, 1)
    report = on_macos(tmp_path / typed, tmp_path / typed, tmp_path / on_disk)
    assert report(tmp_path / on_disk / "1.json", is_modified=True) == {"1.json"}


def test_on_macos_a_moved_ancestor_causes_a_rescan(on_macos, folder):
    put(folder, 1)
    assert on_macos(folder, folder)(folder, is_root_changed=True) == {"rescan"}


@pytest.mark.parametrize(
    "flag", ["is_added", "is_modified", "is_attrib", "is_removed", "is_renamed_new"]
)
def test_on_windows_each_kind_of_change_names_its_file(on_windows, folder, flag):
    put(folder, 1)
    assert on_windows(folder, folder, "1.json", flag) == {"1.json"}


def test_on_windows_an_overflow_or_a_removed_folder_causes_a_rescan(on_windows, folder):
    put(folder, 1)
    assert on_windows(folder, folder, ".", "is_overflow") == {"rescan"}
    assert on_windows(folder, folder.parent, folder.name, "is_removed") == {"rescan"}


def test_on_windows_our_own_reads_are_not_asked_for(winapi, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        made = observer.new_observer()
    assert made._emitter_kwargs == {"notify_filter": 0x17F & ~0x20}


def test_a_folder_that_windows_cannot_open_is_an_error_of_that_watch_alone(monkeypatch, folder):
    put(folder, 1)
    system = Mock(**{"schedule.side_effect": Empty, "stopped_event.wait.return_value": True})
    monkeypatch.setattr(observer, "new_observer", lambda: system)
    monkeypatch.setattr(watcher, "_new_backend", observer.ObserverBackend)
    ours = watcher.Watcher().new_watch(Mock(), Mock())
    ours.watch([folder])
    assert "could not be opened" in ours.error
