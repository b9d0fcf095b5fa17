"""A SOCKS 5 proxy on loopback, which connects only to loopback."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

_NO_AUTHENTICATION = b"\x05\x00"
_CONNECTED = b"\x05\x00\x00\x01" + bytes(6)
_IPV4_REQUEST_BYTES = 10


class SocksProxy(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.sent_bytes = bytearray()  # the data that clients sent
        self.should_disconnect = False  # as `ssh -D` does when it cannot connect
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(StreamRequestHandler):
    def handle(self):
        _, method_count = self.rfile.read(2)
        self.rfile.read(method_count)
        self.wfile.write(_NO_AUTHENTICATION)
        port = int.from_bytes(self.rfile.read(_IPV4_REQUEST_BYTES)[-2:])
        if self.server.should_disconnect:
            return
        with socket.create_connection(("127.0.0.1", port)) as target, suppress(ConnectionError):
            self.wfile.write(_CONNECTED)
            self._forward_traffic(target)

    def _forward_traffic(self, target):
        peers = {self.request: target, target: self.request}
        while True:
            readable, _, _ = select.select(list(peers), [], [])
            for source in readable:
                data = source.recv(65536)
                if not data:
                    return
                if source is self.request:
                    self.server.sent_bytes += data
                peers[source].sendall(data)
