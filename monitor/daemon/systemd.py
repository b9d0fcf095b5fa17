"""systemd's notify protocol: one datagram for each message."""

import os
import socket
from contextlib import suppress


def notify_systemd(message: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # Linux's abstract namespace
        address = "\0" + address[1:]
    socket_type = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket_type) as notify_socket:
        notify_socket.sendto(message.encode(), address)
