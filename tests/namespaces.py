"""Two hosts as network namespaces, with a cable between them and no way out."""
from pathlib import Path

from harness import RDMAMETER, wait_until


class Namespace:
    """It lasts until `host` is closed."""

    def __init__(self, host, *unshare):
        self.host, holder = host, host.spawn(*unshare, "sleep 600")
        wait_until(lambda: holder.popen.poll() is not None or Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
        assert holder.popen.poll() is None, holder.err
        self.pid, self.enter = holder.pid, f"nsenter --target {holder.pid} --user --net --preserve-credentials"
        self.ip("link set lo up")

    def ip(self, *commands):
        for command in commands:
            self.host.spawn(self.enter, "ip", command).wait().expect()

    def start(self, *arguments):
        return self.host.spawn(self.enter, RDMAMETER, *arguments)


def two_hosts(host, server_address, client_address):
    """Each has its ADDRESS/BITS on eth0, and a route to the other's."""
    server = Namespace(host, "unshare --map-root-user --net")
    client = Namespace(host, server.enter, "unshare --net")
    server.ip(f"link add eth0 type veth peer name eth0 netns {client.pid}")
    ends = [(server, server_address, client_address), (client, client_address, server_address)]
    for end, own, _ in ends:
        end.ip(f"address add {own} dev eth0" + " nodad" * (":" in own), "link set eth0 up")
    for end, _, other in ends:
        end.ip(f"route add {other.split('/')[0]} dev eth0")
    return server, client
