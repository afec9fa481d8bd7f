import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from sar_aircraft.errors import UserError
from sar_aircraft.files import atomic_folder, atomic_write_text
from sar_aircraft.outputs import recording_outputs, require_replaceable, write_output


@pytest.fixture(params=["attributes", "cache"])
def out(request, tmp_path, monkeypatch):
    """Our own output, on a file system with extended attributes and on one without."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    if request.param == "cache":
        monkeypatch.delattr(os, "setxattr", raising=False)
    return written(tmp_path / "set/out.csv", "ours")


def written(path, text, **options):
    with write_output(path, **options) as scratch:
        scratch.write_text(text)
    return path


def test_our_untouched_output_is_replaced_also_in_a_moved_folder(out, tmp_path):
    moved = shutil.move(out.parent, tmp_path / "moved")
    assert written(moved / out.name, "new").read_text() == "new"
    assert [path.name for path in moved.iterdir()] == ["out.csv"]


def test_an_edit_is_kept_though_size_and_time_are_the_same(out):
    before = out.stat()
    out.write_text("mine")
    os.utime(out, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(UserError, match=r"out\.csv: has been edited.*--overwrite"):
        written(out, "new")
    assert out.read_text() == "mine"
    assert written(out, "new", overwrite=True).read_text() == "new"


def test_an_input_is_refused_under_any_name_though_we_wrote_it(out, tmp_path):
    (link := tmp_path / "truth.csv").symlink_to(out)
    with pytest.raises(UserError, match="one of the inputs"):
        require_replaceable(out, overwrite=False, inputs=[link])


def test_only_files_that_the_block_wrote_are_recorded(out):
    ours, theirs = out.with_name("a.mp4"), out.with_name("b.mp4")
    theirs.write_text("theirs")
    with recording_outputs([ours, theirs]):
        ours.write_text("frames")
    assert written(ours, "new").read_text() == "new"
    with pytest.raises(UserError, match="not written by"):
        written(theirs, "new")


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("is_checkpoint", [False, True])
def test_a_full_disk_is_one_message_and_keeps_the_old_file(is_checkpoint, tmp_path):
    from sar_aircraft.engine.checkpoint import write_plain

    def save(path):
        with room_for(1000):
            if is_checkpoint:
                write_plain({"text": "a" * 5000}, path)
            else:
                atomic_write_text(path, "a" * 5000)

    (path := tmp_path / "model.pth").write_text("old")
    with pytest.raises(UserError, match=r"model\.pth: .*The disk is full"):
        save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_killed_folder_is_cleared_by_the_next_run(tmp_path):
    program = (
        "import os, pathlib, sys; from sar_aircraft.files import atomic_folder\n"
        "with atomic_folder(pathlib.Path(sys.argv[1])) as scratch:\n"
        "    (scratch / 'half').touch(); os.kill(os.getpid(), 9)"
    )
    killed = subprocess.run([sys.executable, "-c", program, tmp_path / "set"])
    assert killed.returncode == -signal.SIGKILL
    with atomic_folder(tmp_path / "set") as scratch:
        (scratch / "whole").touch()
        with pytest.raises(UserError, match="another run"), atomic_folder(tmp_path / "set"):
            pass
    assert [path.name for path in tmp_path.rglob("*")] == ["set", "whole"]


def test_two_runs_on_one_output_each_write_a_whole_file(tmp_path):
    with write_output(path := tmp_path / "out.csv") as first:
        first.write_text("first")
        assert written(path, "second").read_text() == "second"
    assert [each.read_text() for each in tmp_path.iterdir()] == ["first"]
    with recording_outputs([path]), pytest.raises(UserError, match="another run"):
        recording_outputs([path]).__enter__()


def test_a_killed_file_is_cleared_by_the_next_run(tmp_path):
    program = (
        "import os, pathlib, sys; from sar_aircraft.files import atomic_write\n"
        "with atomic_write(pathlib.Path(sys.argv[1])) as scratch:\n"
        "    scratch.touch(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "out.csv"])
    assert list(tmp_path.iterdir())
    assert [written(tmp_path / "out.csv", "whole")] == list(tmp_path.iterdir())
