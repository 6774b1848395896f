"""`cluster` on verbs, with several ranks in one guest."""
from harness import MPIRUN, RDMAMETER


def test_ranks_in_a_guest_measure_every_link(a):
    options = "--count 20 --size 4k --threshold 99% --latency-threshold 100000% --timeout 60s --json"
    result = a.spawn(MPIRUN, "-n 3", RDMAMETER, "cluster", options).wait(300).expect().result
    assert [(end["transport"], end["rdma"]) for end in result["ends"]] == [("verbs", True)] * 3
    assert [(row["step"], row["links"], row["failed"]) for row in result["results"] if row["test"] == "cluster"] == [
        ("bw", 6, 0), ("lat", 6, 0)]
