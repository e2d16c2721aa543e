"""Starts yt-dlp, which may not make sockets. Each one that it asks for is half of a pair, and the guard gets the other half."""

import _socket
import os
import signal
import socket
import ssl  # noqa: F401  Its sockets must derive from the real class.
import sys
import threading
from typing import Any

GUARD = socket.socket(fileno=os.dup(0))
REAL = socket.socket


class Guarded(socket.socket):
    def __init__(self, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
        if fileno is None:
            ours, theirs = _socket.socketpair()
            # Four zero bytes are a message with nothing in it but the socket.
            socket.send_fds(GUARD, [bytes(4)], [theirs.fileno()])
            theirs.close()
            fileno = ours.detach()
        REAL.__init__(self, fileno=fileno)

    def connect(self, *_: Any) -> None:
        pass

    bind = setsockopt = connect


def end_with_the_engine() -> None:
    GUARD.recv(1)
    os.kill(0, signal.SIGKILL)


threading.Thread(target=end_with_the_engine, daemon=True).start()
vars(socket)["socket"] = Guarded
sys.path.insert(0, sys.argv.pop(1))
__import__("yt_dlp").main()
