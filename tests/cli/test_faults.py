"""Commands that are interrupted or killed, each in a process of its own."""

import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

#: The real entry point, with a command that holds a draft and then does something that never ends.
STUCK = """
import ctypes, hashlib, sys, time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from taxopath import cli
from taxopath.runtime import atomic

def wait():
    print(flush=True)
    time.sleep(999)

def native_call():
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)

def thread():
    ThreadPoolExecutor().submit(native_call).result()

def callback():  # as in a compiler: the exception is printed and dropped
    ctypes.CFUNCTYPE(None)(wait)()
    time.sleep(999)

def translated():
    try:
        wait()
    except KeyboardInterrupt as error:
        raise ImportError("initialization failed") from error

def find_spec(name, *_):
    if name == "typer":
        with atomic.replacing("answers.csv") as draft:
            draft.write_text("confidential")
            globals()[sys.argv[1]]()

sys.meta_path.insert(0, SimpleNamespace(find_spec=find_spec))
cli.main()
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, **PIPES | options))
        return started[-1]

    (tmp_path / "answers.csv").write_text("earlier")
    yield start
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize(
    ("doing", "name"),
    [
        *((doing, "SIGINT") for doing in ("wait", "native_call", "thread", "callback", "translated")),
        ("native_call", "SIGTERM"),
        ("wait", "SIGHUP"),
    ],
)
def test_a_signal_ends_a_command_in_silence_and_leaves_no_draft(start, tmp_path, doing, name):
    process, number = start("-c", STUCK, doing), getattr(signal, name)
    process.stdout.readline()
    process.send_signal(number)
    process.send_signal(number)
    assert process.communicate(timeout=30) == (b"", b"")
    assert process.returncode == 128 + number
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_signal_that_was_ignored_stays_ignored(start):
    process = start("-c", "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)" + STUCK, "wait")
    process.stdout.readline()
    process.send_signal(signal.SIGHUP)
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 128 + signal.SIGTERM


def test_a_terminal_gets_its_cursor_back(start):
    ours, theirs = os.openpty()
    process = start("-c", STUCK, "native_call", stderr=theirs)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    process.wait(30)
    assert os.read(ours, 100).endswith(b"\x1b[?25h")
    os.close(ours)
    os.close(theirs)


def test_a_real_prediction_keeps_the_earlier_answers_and_clears_a_killed_ones_draft(start, tmp_path):
    for number, status, n_left in (signal.SIGKILL, -signal.SIGKILL, 1), (signal.SIGINT, 130, 0):
        killed = set(tmp_path.glob(".taxopath-*/files"))
        process = start("-m", "taxopath", "predict", "-", "-o", "answers.csv")
        process.stdin.write(b"title\n" + b"Black holes\n" * 1000)
        process.stdin.flush()
        while not set(tmp_path.glob(".taxopath-*/files")) - killed:
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(30) == status
        assert b"Traceback" not in process.stderr.read()
        assert len(list(tmp_path.glob(".taxopath-*"))) == n_left
        assert (tmp_path / "answers.csv").read_text() == "earlier"
