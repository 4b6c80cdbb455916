"""What only a real process shows: imports, pipes, signals and the compilation cache."""

import logging
import os
import signal
import subprocess
import sys
import time
from itertools import takewhile
from pathlib import Path

import pandas as pd
import pytest

from bayesnb import PlugInClassifier
from bayesnb.cli.console import Console
from bayesnb.cli.exits import keep_compilations

BAYESNB = [sys.executable, "-m", "bayesnb"]
SCRIPT = "import sys; sys.path.remove(''); from bayesnb.cli import main; main()"  # As the installed command starts.
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BAYESNB_CACHE", str(tmp_path / "cache"))
    PlugInClassifier().fit(pd.DataFrame({"x": [0.0, 1, 5, 7]}), ["é", "é", "中", "中"]).save("model.nc")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bayesnb", "fit", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "scipy", "sklearn", "jax", "matplotlib", "xarray"}


@pytest.mark.parametrize("damage", ["truncated", pytest.param("zeroed text", marks=pytest.mark.slow)])
def test_a_damaged_model_file_ends_the_command_with_code_2(damage):
    """HDF5 can crash at exit after it has refused a truncated file, and never returns from a zeroed heap of text."""
    content = bytearray(Path("model.nc").read_bytes())
    if damage == "truncated":
        del content[len(content) // 2 :]
    else:
        content = bytearray((Path(__file__).parents[1] / "models" / "format-1" / "plug-in.nc").read_bytes())
        heap = content.index(b"GCOL") + 16
        content[heap : heap + 512] = bytes(512)
        content = content.replace(b'"smoothing"', b'"smoothinG"')  # Damage that only the classifier can notice.
    Path("model.nc").write_bytes(content)
    run = subprocess.run([*BAYESNB, "predict", "model.nc", "iris"], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "model.nc is truncated or damaged" in run.stderr


@posix
def test_output_is_utf8_in_any_locale_and_a_closed_pipe_ends_quietly():
    Path("rows.csv").write_text("x\n" + "1.5\n" * 20_000)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with subprocess.Popen([*BAYESNB, "predict", "model.nc", "rows.csv"], env=ascii_only, **PIPES) as process:
        assert "probability_中" in process.stdout.readline().decode()
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 0


def test_results_print_where_standard_output_lacks_their_letters():
    Path("rows.csv").write_text("x,y\n0,é\n1,é\n5,中\n7,中\n", encoding="utf-8")
    command = [*BAYESNB, "fit", "rows.csv", "--target", "y", "--method", "plug-in", "-o", "m.nc"]
    run = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert "2 classes: 'é', '\\u4e2d'" in run.stdout.decode("cp1252")


@pytest.mark.parametrize(("settings", "said"), [({}, "Sampling.\n"), ({"quiet": True}, ""), ({"progress": False}, "")])
def test_stages_are_told_where_there_is_no_terminal(settings, said, capsys):
    logger = logging.getLogger("bayesnb")
    with Console(**settings).showing_log():
        logger.info("Sampling.")
    logger.info("After the command.")
    assert capsys.readouterr().err == said


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_an_interrupted_prediction_leaves_the_old_file_whole(number):
    Path("out.csv").write_text("old")
    command = [*BAYESNB, "predict", "model.nc", "-", "-o", "out.csv"]
    hear_interrupts = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, preexec_fn=hear_interrupts, **PIPES) as process:
        process.stdin.write(b"x,more\n")
        while not any(draft.stat().st_size for draft in Path().glob(".out.*") if draft.exists()):
            process.stdin.write((b"1.5," + b"0.5" * 300 + b"\n") * 1000)
            time.sleep(0.01)
        process.send_signal(number)
        _, said = process.communicate()
    assert process.returncode == 128 + number
    assert b"Traceback" not in said
    assert Path("out.csv").read_text() == "old"
    assert not list(Path().glob(".out.*"))


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_an_interrupted_comparison_ends_its_workers_and_leaves_the_old_report(number):
    Path("report.html").write_text("old")
    hear_interrupts = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    Path("random.py").write_text("raise RuntimeError('Imported from the current folder.')")
    command = [
        sys.executable,
        "-c",
        SCRIPT,
        "compare",
        "wine",
        "--prior",
        "conjugate",
        "--evidence",
        "pooled",
        "-o",
        ".",
    ]
    with subprocess.Popen(command, preexec_fn=hear_interrupts, start_new_session=True, **PIPES) as process:
        before = b"".join(takewhile(lambda line: b"fold 2 of 5" not in line, process.stderr))
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # Ctrl-C goes to the whole group.
        said = process.stderr.read()  # To its end, which comes when no process is left to write.
    assert process.returncode == 128 + number
    assert b"Traceback" not in before + said
    assert b"leaked" not in said
    assert Path("report.html").read_text() == "old"


@posix
def test_the_report_is_written_though_nobody_reads_the_verdict():
    command = [*BAYESNB, "report", "model.nc", "rows.csv", "-o", "out"]
    Path("rows.csv").write_text("x\n1\n6\n")
    with subprocess.Popen(command, **PIPES) as process:
        process.stdout.close()
        assert process.wait() == 0
    assert "</html>" in Path("out/report.html").read_text(encoding="utf-8")


@posix
def test_an_output_never_replaces_the_file_behind_standard_input():
    Path("rows.csv").write_text("x\n1\n")
    with open("rows.csv") as rows:
        command = [*BAYESNB, "predict", "model.nc", "-", "-o", "rows.csv"]
        assert b"would replace the input" in subprocess.run(command, stdin=rows, capture_output=True).stderr


@pytest.mark.parametrize(
    ("settings", "folder"),
    [
        ({"XDG_CACHE_HOME": "home"}, "home/bayesnb"),
        ({"BAYESNB_CACHE": "mine", "XDG_CACHE_HOME": "home"}, "mine"),
        ({"JAX_COMPILATION_CACHE_DIR": "theirs"}, "theirs"),
        ({"BAYESNB_CACHE": "off"}, None),
        ({"BAYESNB_CACHE": "model.nc/cannot be made"}, None),
    ],
)
def test_where_compilations_are_kept(settings, folder, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(settings))
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    keep_compilations()
    assert os.environ.get("JAX_COMPILATION_CACHE_DIR") == (folder and str(Path(folder)))


@pytest.mark.slow
def test_a_second_run_of_the_same_shape_compiles_nothing_but_what_was_damaged():
    def cache_after(*flags):
        """Every compilation, however short, writes an entry."""
        command = [*BAYESNB, "fit", "three-classes", "--prior", "independent", "-o", "m.nc", *flags]
        assert subprocess.run(command, capture_output=True, check=True).stderr.count(b"Warning") == 0
        return {path.name: path.stat().st_mtime_ns for path in Path("cache").iterdir()}

    first = cache_after()
    assert first
    assert cache_after("--seed", "2") == first
    damaged = max(Path("cache").glob("*-cache"), key=lambda path: path.stat().st_size)
    damaged.write_bytes(b"damaged")
    assert cache_after().keys() == first.keys()
    assert damaged.stat().st_size > 100
