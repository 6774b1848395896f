"""A peer gives an agent a system port as its address, and then another. Prints the ports that got a connection."""
import select
import socket
import struct
import subprocess
from contextlib import closing

from harness import NO_DEVICES, Host, wait_until
from test_watch import HELLO, TCP, A, B, udp_from
from watching import Agent


def reply_with(peer, agent, port):
    address = struct.pack("=H", socket.AF_INET) + struct.pack(">H", port) + socket.inet_aton(A)
    nonce = HELLO.unpack(peer.recv(2048))[5]
    while select.select([peer], [], [], 0)[0]:  # only the newest hello is still awaiting a reply
        nonce = HELLO.unpack(peer.recv(2048))[5]
    peer.sendto(HELLO.pack(b"RDH1", 1, 0, 1, 2, nonce, port, 10**12, address, b"x", B.encode(), False), (A, agent.port))


subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with closing(Host(LD_PRELOAD=NO_DEVICES)) as host, udp_from(B, 9510) as peer, \
        socket.create_server((A, 22)) as system, socket.create_server((A, 2222)) as other:
    agent = Agent(host, A, 9510, f"{A},{B}", TCP)
    wait_until(lambda: reply_with(peer, agent, 22) or sum(agent.scrape().values("probes_lost_total")))
    wait_until(lambda: reply_with(peer, agent, 2222) or select.select([other], [], [], 0.5)[0])
    print(*(listener.getsockname()[1] for listener in select.select([system, other], [], [], 0)[0]))
