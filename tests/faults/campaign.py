"""The fault campaign: runs each scene once to learn its calls, and then once for each fault that it can have."""
import argparse
import random
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from faults.trial import Fault, Trial
from harness import BUILD, NO_DEVICES, SANITIZERS, refdev_library

# Each step starts with a new thread, or with a message.
STEPS = r"pthread_create|write|send|ibv_post_send|ibv_wr_complete|rdma_(connect|accept|establish|disconnect)"
# Without it, connect polls where it would have slept.
SPINS = "ibv_create_comp_channel"


class Scene(NamedTuple):
    name: str
    client: str
    server: str = ""
    names_peer: str = r"127\.0\.0\.1|192\.0\.2\.1"
    needless: str = ""  # calls that it can do without, beside the usual ones
    met_by: tuple = ("write", "send")  # calls that show that the client has reached the server
    short_timeout: str = "500ms"  # for when an end is frozen
    folder: Path = BUILD
    environment: dict = {}


def alone(command, **more):
    return Scene(f"{command}, alone", f"rdmameter {command} --json", **more)


def served(command, address="127.0.0.1", form="--json", **more):
    both = "--port {port} --timeout {timeout}"
    return Scene(command, f"rdmameter {command} {address} {both} {form} --output {{saved}}",
                 f"rdmameter serve --once --bind {address} {both}", **more)


def compatible(command, address="127.0.0.1"):
    both = f"compat/{command} -n 5 -p {{port}} --timeout {{timeout}}"
    return Scene(command, f"{both} --out_json --out_json_file {{saved}} {address}",
                 f"{both} --bind_source_ip {address}")


def reference_scenes():
    """The sanitized build, on the reference device and on libfabric."""
    environment = {**SANITIZERS, "LD_PRELOAD": f"{BUILD}/tests/faults.so:{refdev_library()}", "REFDEV_WR": "1"}
    # The stand-in finds leaks, also in a process that leaves by _exit().
    environment["ASAN_OPTIONS"] += ":detect_leaks=0"
    scenes = [
        served("lat --count 5"),
        served("bw --count 5 --op write,send --size 4k --queues 2 --threads 2 --post-api classic"),
        served("connect --count 2 --method manual", needless=SPINS),
        compatible("ib_send_bw -s 64 -q 2"),
        compatible("ib_write_lat -H"),
        compatible("ib_read_bw -s 64 -b --use_old_post_send"),
        served("lat --count 5 --op read --rate 100k --load --load-size 4k --reverse"),
        served("bw --count 5 --op write --mix 64,4k --verify --pkey 0xffff --registrations 2"),
        served("bw --count 5 --op send --size 64 --credits --bidir"),
        served("bw --count 40 --rate 400 --size 64 --warmup 0 --interval 20ms", form="--jsonl"),
        served("lat --count 40 --rate 400 --op read --warmup 0 --interval 20ms --reverse", form="--jsonl"),
        alone("lat --count 5 --op write,fetch-add"),
        alone("register --size 4k --count 2", needless="mmap64|ibv_query_device"),
    ]
    unplugged = {**environment, "LD_PRELOAD": f"{BUILD}/tests/faults.so:{NO_DEVICES}"}
    scenes = [scene._replace(environment=environment) for scene in scenes]
    scenes.append(served("bw --count 5 --size 64 --device fi:tcp", short_timeout="2s", environment=unplugged))
    return [scene._replace(folder=BUILD / "sanitized") for scene in scenes]


def softroce_scenes():
    """What the reference device lacks. Both ends run in one guest."""
    address = "192.0.2.1"
    scenes = [
        served("lat --count 5 --cm --tclass 32", address),
        served("connect --count 2 --method cm", address, needless=SPINS),
        compatible("ib_write_bw -s 64 -R", address),
        Scene("cmtime", f"compat/cmtime -c 2 -t 500 -p {{port}} -s {address}",
              f"compat/cmtime -p {{port}} -b {address}", names_peer="connections failed",
              needless=f"{SPINS}|ibv_create_cq", met_by=("rdma_create_id",)),
        served("bw --count 5 --size 64 --op send --qp-type ud --srq --events", address),
        served("connect --count 2 --method cm-no-qp", address, needless=SPINS),
        compatible("ib_send_lat -c UD -R", address),
    ]
    return [scene._replace(short_timeout="3s", environment={"LD_PRELOAD": f"{BUILD}/tests/faults.so"})
            for scene in scenes]


def faults_of(healthy, actions, names, depth):
    for role, calls in healthy.calls.items():
        for name, site, nth in dict.fromkeys(map(tuple, calls)):
            for action in actions if re.match(names, name) else []:
                if action == "fail":
                    wanted = name not in ("write", "send") and int(nth) <= depth
                else:
                    wanted = healthy.scene.server and re.fullmatch(STEPS, name)
                if wanted:
                    yield Fault(role, action, name, site, int(nth))


class Campaign:
    """A call that fails the same way in several scenes is tried in the first."""

    def __init__(self, actions=("fail", "kill", "freeze"), names="", depth=sys.maxsize, sample=sys.maxsize, jobs=2):
        self.choice, self.sample, self.jobs = (actions, names, depth), sample, jobs
        self.tried, self.flaws, self.counts = set(), [], Counter()

    def attempt(self, healthy, fault):
        """Returns the actions that struck."""
        try:
            trial = Trial(healthy.scene, fault).run(healthy)
        except AssertionError as flaw:
            self.flaws.append(str(flaw))
            print(flaw, flush=True)
            return [fault.action]
        again = trial.struck and trial.absorbed and fault.action == "fail" and fault.nth == 1
        later = self.attempt(healthy, fault._replace(action="persist")) if again else []
        return [fault.action] * trial.struck + later

    def run(self, scene):
        healthy, program = Trial(scene).run(), (scene.folder / scene.client.split()[0]).resolve()
        faults = [fault for fault in faults_of(healthy, *self.choice) if (program, fault) not in self.tried]
        faults = random.Random(scene.name).sample(sorted(faults), min(self.sample, len(faults)))
        self.tried |= {(program, fault) for fault in faults if fault.action == "fail"}
        with ThreadPoolExecutor(self.jobs) as pool:
            counts = Counter(sum(pool.map(lambda fault: self.attempt(healthy, fault), faults), []))
        self.counts += counts
        return counts


def show(counts):
    return f"{counts.total()} cases (" + ", ".join(f"{count} {action}" for action, count in counts.items()) + ")"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["refdev", "softroce"])
    parser.add_argument("--scenes", default="", help="a pattern for their commands")
    parser.add_argument("--calls", default="", help="a pattern for the start of their names")
    parser.add_argument("--actions", default="fail,kill,freeze")
    parser.add_argument("--depth", type=int, default=sys.maxsize, help="fail only so many calls from each place")
    parser.add_argument("--sample", type=int, default=sys.maxsize, help="try only so many faults in each scene")
    parser.add_argument("--jobs", type=int, default=2, help="cases to run at once")
    given = parser.parse_args()
    campaign = Campaign(given.actions.split(","), given.calls, given.depth, given.sample, given.jobs)
    for scene in reference_scenes() if given.device == "refdev" else softroce_scenes():
        if re.search(given.scenes, scene.name):
            print(f"{scene.name}: {show(campaign.run(scene))}", flush=True)
    print(f"{given.device}: {show(campaign.counts)}, of which {len(campaign.flaws)} ended badly")
    return bool(campaign.flaws) or not campaign.counts


if __name__ == "__main__":
    sys.exit(main())
