"""A loopback relay in front of a server, which makes the server go away when it is cut."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url):
        self._target, self._open, self.is_cut = urlsplit(url).port, [], False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._target}", f":{self._listener.getsockname()[1]}")
        _start(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._open.append(self._listener)
        self.cut()

    def cut(self):
        self.is_cut = True
        while self._open:
            _hang_up(self._open.pop())

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._target))
                self._open += [near, far]
                for pair in ((near, far), (far, near)):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    _start(self._pass_on, *pair)

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while not self.is_cut and (data := source.recv(65_536)):
                sink.sendall(data)
        _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()


def _start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()
