"""The cable between two QEMU guests of unlike byte order."""
import socket
import threading
from contextlib import suppress

IPV4, UDP, ROCE_PORT = b"\x08\x00", 17, (4791).to_bytes(2, "big")


def mended(frame):
    """Soft-RoCE ends a packet with its CRC in the host's byte order, so each guest would drop all the other's."""
    is_roce = frame[12:14] == IPV4 and frame[23] == UDP and frame[36:38] == ROCE_PORT
    return frame[:-4] + frame[-4:][::-1] if is_roce else frame


def carry(source, sink):
    with suppress(OSError), source.makefile("rb") as frames:
        while length := frames.read(4):
            sink.sendall(length + mended(frames.read(int.from_bytes(length, "big"))))


def lay(path):
    """Listens at the path, and joins the first two that connect."""
    listener = socket.create_server(str(path), family=socket.AF_UNIX)

    def join():
        with listener:
            ends = [listener.accept()[0] for _ in range(2)]
        threading.Thread(target=carry, args=ends[::-1], daemon=True).start()
        carry(*ends)
    threading.Thread(target=join, daemon=True).start()
