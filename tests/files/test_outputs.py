import errno
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from bayesnb import DataWarning, InputError
from bayesnb.files import outputs
from bayesnb.files.outputs import atomic, check_writable, make_folder

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("old")
    return path


def test_the_old_file_stands_until_the_new_one_is_whole(old):
    with atomic(old) as draft:
        draft.write_text("new")
        assert old.read_text() == "old"
        assert draft.suffix == ".csv"
    assert old.read_text() == "new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize(
    ("failure", "raised", "words"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "No space left on device"), InputError, "no space left.*Free some space"),
    ],
)
def test_a_failed_write_leaves_only_the_old_file(old, failure, raised, words):
    def write():
        with atomic(old) as draft:
            draft.write_text("ne")
            raise failure

    with pytest.raises(raised, match=words):
        write()
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


@posix
def test_a_write_killed_half_way_leaves_the_old_file_whole(old):
    program = """
import sys
from bayesnb import DataWarning
from bayesnb.files.outputs import atomic
with atomic(sys.argv[1]) as draft:
    draft.write_text("half of the new")
    print("written", flush=True)
    sys.stdin.read()
"""
    command = [sys.executable, "-c", program, old]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        assert writer.stdout.readline() == "written\n"
        writer.kill()
        assert writer.wait() == -signal.SIGKILL
    assert old.read_text() == "old"


@posix
def test_permissions_are_ordinary_or_those_of_the_old_file(old):
    ordinary = old.stat().st_mode
    old.chmod(0o600)
    for path in (old, old.with_name("fresh.csv")):
        with atomic(path) as draft:
            draft.write_text("new")
    assert stat.S_IMODE(old.stat().st_mode) == 0o600
    assert old.with_name("fresh.csv").stat().st_mode == ordinary


@posix
def test_a_link_is_written_through(old):
    link = old.with_name("latest.csv")
    link.symlink_to(old)
    with atomic(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert old.read_text() == "new"


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        check_writable(pipe)
        with atomic(pipe) as draft:
            draft.write_text("new")
        assert reader.read() == "new"
    assert pipe.is_fifo()


@posix
def test_a_file_open_for_appending_keeps_what_it_has(old):
    with old.open("a") as log, atomic(f"/dev/fd/{log.fileno()}") as draft:
        draft.write_text(" and new")
    assert old.read_text() == "old and new"


@posix
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_never_replaces_an_input(old, link):
    alias = old.with_name("alias.csv")
    link(alias, old)
    for output in (old, alias):
        with pytest.raises(InputError, match="would replace the input"):
            check_writable(output, inputs=["iris", old])


def test_unwritable_paths_are_found_and_checking_leaves_no_trace(old):
    check_writable(old)
    check_writable(old.with_name("fresh.csv"))
    with pytest.raises(InputError, match="Create its folder first"):
        check_writable(old.parent / "absent" / "x.csv")
    with pytest.raises(InputError, match="it is a folder"):
        check_writable(old.parent)
    with pytest.raises(InputError, match="it is a file"):
        make_folder(old)
    assert list(old.parent.iterdir()) == [old]


def export(folder, **contents):
    outputs.export(folder, ((name, bytes(content, "utf-8")) for name, content in contents.items()))


def contents_of(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != "bayesnb-export.txt"}


def test_an_export_replaces_the_last_one_and_nothing_else(tmp_path):
    export(tmp_path, scores="old", rows="patients", figure="old")
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "figure").write_text("retouched")
    with pytest.warns(DataWarning, match="'figure'.*edited"):
        export(tmp_path, scores="new")
    assert contents_of(tmp_path) == {"scores": "new", "notes": "mine", "figure-edited-1": "retouched"}
    with pytest.raises(InputError, match=r"would replace 'notes'.*another folder"):
        export(tmp_path, scores="newer", notes="ours")
    assert contents_of(tmp_path) == {"scores": "new", "notes": "mine", "figure-edited-1": "retouched"}


def test_an_edited_file_is_kept_however_often_it_is_exported_again(tmp_path):
    for edit in ("first", "second"):
        export(tmp_path, methods="ours")
        (tmp_path / "methods").write_text(edit)
        with pytest.warns(DataWarning, match="has been edited"):
            export(tmp_path, methods="ours")
    assert contents_of(tmp_path) == {"methods": "ours", "methods-edited-1": "first", "methods-edited-2": "second"}


def test_a_full_disk_during_an_export_is_named(tmp_path, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    export(tmp_path, scores="old")
    monkeypatch.setattr(type(tmp_path), "write_bytes", full)
    with pytest.raises(InputError, match=r"no space left.*Free some space"):
        export(tmp_path, scores="new")
    assert contents_of(tmp_path) == {"scores": "old"}


def test_a_failed_export_leaves_the_last_one_whole(tmp_path):
    export(tmp_path, scores="old", rows="old")
    with pytest.raises(TypeError):
        export(tmp_path, scores="new", figure=None)
    assert contents_of(tmp_path) == {"scores": "old", "rows": "old"}


@pytest.mark.parametrize(("source", "output"), [("~/d.csv", "{home}/d.csv"), ("{home}/d.csv", "~/d.csv")])
def test_a_tilde_means_the_same_in_inputs_and_outputs(source, output, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with atomic("~/d.csv") as draft:
        draft.write_text("rows")
    assert (tmp_path / "d.csv").read_text() == "rows"
    with pytest.raises(InputError, match="would replace the input"):
        check_writable(output.format(home=tmp_path), [source.format(home=tmp_path)])
