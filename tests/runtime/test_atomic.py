import logging
import os
import shutil
import stat
import time

import pytest

from taxopath.runtime import atomic
from taxopath.runtime.atomic import replacing, scratch, sweep

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")

    def fail():
        with replacing(path) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@posix
def test_permissions_and_links_survive(tmp_path):
    real, link = tmp_path / "real.txt", tmp_path / "link.txt"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert real.read_text() == "new"
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


@posix
def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    with replacing(tmp_path / "new") as temporary:
        temporary.touch()
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def left_by_a_kill(parent):
    with scratch(parent) as folder:
        (folder / "draft").write_text("confidential")
        return shutil.copytree(folder.parent, parent / f".taxopath-{os.urandom(8).hex()}")


def test_a_killed_runs_drafts_are_removed_with_a_word_and_a_live_runs_are_not(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "taxopath")
    with scratch(tmp_path) as live:
        dead = left_by_a_kill(tmp_path)
        monkeypatch.setattr(atomic, "_in_use", set())  # as another process sees them
        sweep(tmp_path)
        assert list(tmp_path.iterdir()) == [live.parent]
    assert caplog.messages == [f"Removed {dead}, the unfinished work of a run that was killed."]


def test_another_machines_drafts_stay_for_a_week(tmp_path):
    other = left_by_a_kill(tmp_path)
    (other / "owner").write_text("another machine")
    sweep(tmp_path)
    assert other.exists()
    os.utime(other, (0, time.time() - 8 * 24 * 3600))
    sweep(tmp_path)
    assert not other.exists()


@posix
def test_a_sweep_follows_no_link_and_takes_nothing_of_the_users(tmp_path):
    precious = left_by_a_kill(tmp_path).rename(tmp_path / ".taxopath-settings")
    (tmp_path / f".taxopath-{'0' * 16}").symlink_to(precious)
    sweep(tmp_path)
    assert (precious / "files" / "draft").exists()
