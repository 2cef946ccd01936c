"""A second process that turns Label Studio's requests away while the backend is frozen.

The system accepts connections for a suspended process, and Label Studio would wait 100 s in each submit.
This file runs as a script, and imports only the standard library.
"""

import os
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

HEARTBEAT_SECONDS = 0.5
FROZEN_SECONDS = 4
REFUSAL = b"HTTP/1.1 503 The backend is frozen\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


@contextmanager
def watching(listener: socket.socket) -> Iterator[None]:
    """Keep a watchdog on `listener`. It ends with this process, however that ends."""
    if os.name != "posix":
        yield
        return
    command = [sys.executable, "-I", "-S", __file__, str(listener.fileno())]
    # In a session of its own, Ctrl-Z does not suspend it too.
    process = subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], start_new_session=True
    )
    stopped = threading.Event()

    def beat() -> None:
        with suppress(OSError, ValueError):
            while process.stdin and not stopped.wait(HEARTBEAT_SECONDS):
                process.stdin.write(b".")

    with process:
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()


def _watch(listener: socket.socket) -> None:
    listener.setblocking(False)
    frozen = False
    while True:
        ready, _, _ = select.select([0, listener.fileno()] if frozen else [0], [], [], FROZEN_SECONDS)
        frozen = 0 not in ready
        if not frozen and not os.read(0, 4096):
            return
        if frozen and ready:
            with suppress(OSError), listener.accept()[0] as connection:
                connection.settimeout(0.2)
                connection.recv(2**16)
                connection.sendall(REFUSAL)


if __name__ == "__main__":
    _watch(socket.socket(fileno=int(sys.argv[1])))
