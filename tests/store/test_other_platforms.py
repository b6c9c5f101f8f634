"""Our watcher behind watchdog's own macOS and Windows code, with the system's part stood in for."""

import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import watchdog.observers
from watchdog.observers.api import EventQueue, ObservedWatch

from taskpanel.store import watcher as watching
from tests.support.ledgers import put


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
    heard, queue = [], EventQueue()
    watcher = watching.Watcher(lambda name, _: heard.append(name), lambda: heard.append("upset"))
    assert str(watched) in watcher._plan([str(folder)])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        event_filter = watching._event_filter()
    watch = ObservedWatch(watched, recursive=False)

    def deliver():
        while not queue.empty():
            watcher.dispatch(queue.get()[0])
        return set(heard)

    return emitter_class(queue, watch, event_filter=event_filter), deliver


@pytest.fixture
def on_macos(monkeypatch):
    monkeypatch.setitem(sys.modules, "_watchdog_fsevents", Mock())

    def start(folder, watched):
        emitter_class = load_backend("fsevents").FSEventsEmitter
        emitter, deliver = listen(monkeypatch, "darwin", emitter_class, folder, watched)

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
    assert report(folder, is_directory=True, is_created=True) == {"upset"}


def test_on_macos_a_new_list_stirs_a_watcher_of_all_lists(on_macos, folder):
    folder.mkdir(parents=True)
    report = on_macos(folder.parent, folder.parent)
    assert report(folder, is_directory=True, is_created=True) == {"."}


def test_on_macos_an_update_by_rename_names_its_file_and_causes_no_rescan(on_macos, folder):
    path = put(folder, 1)
    heard = on_macos(folder, folder)(folder / "1.json.tmp.1.0", path, is_renamed=True)
    assert "1.json" in heard
    assert "upset" not in heard


def test_on_macos_a_moved_ancestor_causes_a_rescan(on_macos, folder):
    put(folder, 1)
    assert on_macos(folder, folder)(folder, is_root_changed=True) == {"upset"}


@pytest.mark.parametrize(
    "flag", ["is_added", "is_modified", "is_attrib", "is_removed", "is_renamed_new"]
)
def test_on_windows_each_kind_of_change_names_its_file(on_windows, folder, flag):
    put(folder, 1)
    assert on_windows(folder, folder, "1.json", flag) == {"1.json"}


def test_on_windows_an_overflow_or_a_removed_folder_causes_a_rescan(on_windows, folder):
    put(folder, 1)
    assert on_windows(folder, folder, ".", "is_overflow") == {"upset"}
    assert on_windows(folder, folder.parent, folder.name, "is_removed") == {"upset"}


def test_on_windows_our_own_reads_are_not_asked_for(winapi, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        observer = watching._new_observer()
    assert observer._emitter_kwargs == {"notify_filter": 0x17F & ~0x20}
