"""End a command promptly and in silence on Ctrl-C, `kill` or a closed terminal.

`KeyboardInterrupt` alone does not: it waits for a library's long call to return, a compiler may swallow it, and the
interpreter then waits for every thread. So a thread of its own hears the signal too, and sets a deadline.
"""

import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

from taxopath.runtime.atomic import abandon

_GRACE_SECONDS = 0.7
#: Clears a progress bar's line, and shows the cursor that it hid.
_TIDY = b"\r\x1b[2K\x1b[?25h"


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """For a process's whole life: the handlers stay, since its exit can be interrupted too. The status is 128 plus
    the signal's number. A signal that is ignored, as under `nohup`, or that a server takes over, is left alone."""
    heard: list[int] = []
    listener, bell = socket.socketpair()
    bell.setblocking(False)

    def interrupt(number: int, _: object) -> None:
        if not heard:  # a second Ctrl-C must not break the unwinding
            heard.append(number)
            _silence()
            bell.send(bytes([number]))
            raise KeyboardInterrupt

    def watch() -> None:
        while signal.getsignal(number := listener.recv(1)[0]) is not interrupt:
            pass
        time.sleep(_GRACE_SECONDS)
        try:
            _silence()
            abandon()
        finally:
            os._exit(128 + number)

    Thread(target=watch, daemon=True).start()
    signal.set_wakeup_fd(bell.fileno(), warn_on_full_buffer=False)
    try:
        for number in (getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")):
            if number and signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, interrupt)
        yield
    finally:
        if heard:
            abandon()
            sys.exit(128 + heard[0])


def _silence() -> None:
    """Whatever is reported from now on is a side effect of the stop."""
    with suppress(OSError):
        former = os.dup(2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        if os.isatty(former):
            os.write(former, _TIDY)
