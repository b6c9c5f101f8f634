"""The store on real files and a real watchdog."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import time
from unittest.mock import Mock

import pytest

from taskpanel.store.watcher import Watcher
from taskpanel.tasks.source import ListRef
from tests.support.agent_files import append, todo, todo_line
from tests.support.ledgers import put, record
from tests.support.platforms import not_under_wine, skip_on_windows
from tests.support.waiting import wait_until


def wait_for_ids(store, *ids):
    wait_until(lambda: [task.id for task in store.snapshot.tasks] == [str(each) for each in ids])


def assert_shows_and_still_watches(store, folder, task_id):
    wait_for_ids(store, task_id)
    for later in (98, 99):
        put(folder, later)
        wait_until(lambda: store.snapshot.table.get(str(later)))  # noqa: B023


@pytest.mark.parametrize("missing", [1, 2, 3], ids=["list", "tasks", "config"])
def test_a_folder_that_is_missing_at_first_is_waited_for_and_not_made(folder, home, watch, missing):
    folder.parents[missing - 1].mkdir(parents=True, exist_ok=True)
    before = list(home.rglob("*"))
    store = watch(folder)
    assert list(home.rglob("*")) == before
    put(folder, 1)
    assert_shows_and_still_watches(store, folder, 1)


def test_watching_leaves_an_existing_folder_untouched(folder, watch):
    put(folder, 1, "completed")
    os.utime(folder, (1, 1))
    wait_for_ids(watch(folder), 1)
    assert folder.stat().st_mtime == 1


@pytest.mark.parametrize("levels", [0, 1, 2], ids=["list", "tasks", "config"])
@not_under_wine("a watched folder lingers after its deletion")
def test_a_folder_that_is_deleted_and_made_again_is_followed(folder, watch, levels):
    put(folder, 1)
    store = watch(folder)
    for task_id in range(2, 5):
        shutil.rmtree([folder, *folder.parents][levels])
        put(folder, task_id)
        assert_shows_and_still_watches(store, folder, task_id)


def test_a_folder_swapped_by_rename_is_followed(folder, watch):
    put(folder, 1)
    put(folder.with_name("new"), 2)
    store = watch(folder)
    folder.rename(folder.with_name("old"))
    folder.with_name("new").rename(folder)
    assert_shows_and_still_watches(store, folder, 2)


def test_a_config_folder_swapped_by_rename_is_found_by_the_poll(folder, config, watch):
    put(folder, 1)
    store = watch(folder, poll=0.1)
    config.rename(config.with_name("old"))
    put(folder, 2)
    wait_for_ids(store, 2)


def test_a_linked_folder_is_followed_and_so_is_a_change_of_the_link(folder, tmp_path, watch):
    folder.parent.mkdir(parents=True)
    folder.symlink_to(tmp_path / "a")
    store = watch(folder)
    put(tmp_path / "a", 1)
    assert_shows_and_still_watches(store, tmp_path / "a", 1)
    put(tmp_path / "b", 2)
    (tmp_path / "link").symlink_to(tmp_path / "b")
    (tmp_path / "link").replace(folder)
    assert_shows_and_still_watches(store, tmp_path / "b", 2)


def test_a_linked_config_folder_is_followed(folder, config, tmp_path, watch):
    (tmp_path / "dotfiles").mkdir()
    config.symlink_to(tmp_path / "dotfiles")
    store = watch(folder)
    put(folder, 1)
    assert_shows_and_still_watches(store, folder, 1)


def test_every_way_of_changing_a_file_is_seen(folder, tmp_path, watch):
    for task_id in (1, 2, 3):
        put(folder, task_id)
    store = watch(folder)
    (folder / "1.json").write_text(json.dumps(record(1, "completed")))
    wait_until(lambda: store.snapshot.done == 1)
    (folder / "2.json").unlink()
    wait_for_ids(store, 1, 3)
    (folder / "3.json").rename(tmp_path / "3.json")
    wait_for_ids(store, 1)
    (tmp_path / "3.json").rename(folder / "3.json")
    wait_for_ids(store, 1, 3)


def test_a_transcript_is_followed_from_before_it_exists(config, watch):
    path = config / "projects" / "-app" / "s.jsonl"
    store = watch(ListRef("s", path, "claude"))
    append(path, todo_line(todo("Read")))
    wait_for_ids(store, 1)
    append(path, todo_line(todo("Read", "completed"), todo("Fix")))
    wait_for_ids(store, 1, 2)


def test_only_what_changed_is_reread(folder, watch, reads):
    for task_id in range(20):
        os.utime(put(folder, task_id), (time.time() - 60,) * 2)
    store = watch(folder, poll=0.02)
    put(folder, 7, "completed")
    wait_until(lambda: store.snapshot.done == 1)
    feed = store.feed
    due = feed._poll_at
    wait_until(lambda: feed._poll_at > due + 0.05)
    assert set(reads[20:]) == {"7.json"}


@pytest.fixture
def heard():
    return []


@pytest.fixture
def watcher(folder, heard):
    put(folder, 1)
    shared = Watcher()
    watcher = shared.new_watch(
        lambda path, _: heard.append(os.path.basename(path)), lambda: heard.append("rescan")
    )
    watcher.watch([folder])
    yield watcher
    shared.close()


def test_our_own_reads_raise_no_events(folder, watcher, heard):
    for _ in range(100):
        (folder / "1.json").read_bytes()
        os.listdir(folder)
    # Events come in order, so any from the reads would come before this one.
    (folder / "last").mkdir()
    wait_until(lambda: "last" in heard)
    assert heard == ["last"]


def test_a_change_of_permissions_is_heard(folder, watcher, heard):
    (folder / "1.json").chmod(0o600)
    assert wait_until(lambda: heard)[0] == "1.json"


def test_the_check_that_each_poll_makes_repairs_a_dead_watch(folder, watcher, heard):
    backend = watcher._watcher._backend
    watcher.watch([folder])
    assert watcher._watcher._backend is backend
    backend.close()
    watcher.watch([folder])
    put(folder, 2)
    wait_until(lambda: "2.json" in heard)


def test_a_watch_in_doubt_is_replaced_though_its_folder_looks_the_same(folder, watcher, heard):
    watcher._watcher._on_event(str(folder.resolve()), None, False)
    assert heard == ["rescan"]
    backend = watcher._watcher._backend
    backend.add = Mock(wraps=backend.add)
    watcher.watch([folder])
    backend.add.assert_called_once_with(str(folder.resolve()))


@pytest.mark.parametrize("nth_look", range(1, 9))
def test_a_parent_that_is_made_while_the_watch_is_planned_is_followed(
    folder, config, heard, nth_look
):
    real_stat, looks = os.stat, itertools.count(1)

    def stat(path, **options):
        if next(looks) == nth_look:
            os.mkdir(config)
        return real_stat(path, **options)

    with contextlib.closing(Watcher()) as shared:
        watcher = shared.new_watch(lambda *_: None, lambda: heard.append("rescan"))
        watcher.watch([config.parent / "other"])  # This loads the backend.
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "stat", stat)
            watcher.watch([folder])
        assert config.is_dir()
        put(folder, 1)
        assert wait_until(lambda: heard)[0] == "rescan"


def test_a_folder_stays_watched_until_its_last_user_leaves(folder, watcher, heard):
    other = watcher._watcher.new_watch(lambda *_: None, lambda: None)
    other.watch([folder])
    other.close()
    put(folder, 2)
    wait_until(lambda: "2.json" in heard)
    watcher.close()
    assert not watcher._watcher._watched


@pytest.mark.parametrize(
    ("code", "words"), [(errno.ENOSPC, "no inotify watches left"), (errno.EMFILE, "too many")]
)
def test_with_no_watch_to_be_had_the_poll_carries_on_until_there_is_one(folder, watch, code, words):
    def refuse(*_arguments, **_options):
        raise OSError(code, "limit reached")

    with pytest.MonkeyPatch.context() as patch:
        skip_on_windows("inotify")
        patch.setattr("watchdog.observers.inotify_c.InotifyFD.add_callback", refuse)
        store = watch(folder, poll=0.05)
        put(folder, 1)
        wait_for_ids(store, 1)
        assert words in store.snapshot.watch_error
    wait_until(lambda: store.snapshot.watch_error is None)
    assert store.store.watcher._watched
