"""`cluster` on verbs, with several ranks in one guest."""
from harness import MPIRUN, RDMAMETER


def test_ranks_in_a_guest_measure_every_link(a):
    """Three ranks share one emulated CPU, so any of them may seem slow or be starved. None may be unreachable."""
    ended = a.spawn(MPIRUN, "-n 3", RDMAMETER, "cluster --count 20 --size 4k --timeout 60s --json").wait(300)
    result = ended.result
    assert ended.status == (3 if result.get("findings") else 4 if result.get("not_judged") else 0), ended.err
    assert "unreachable" not in [finding["kind"] for finding in result.get("findings", [])]
    assert [(end["transport"], end["rdma"]) for end in result["ends"]] == [("verbs", True)] * 3
    bw, lat = [row for row in result["results"] if row["test"] == "cluster"]
    assert [(row["step"], row["links"], row["failed"]) for row in (bw, lat)] == [("bw", 6, 0), ("lat", 6, 0)]
    assert bw["gbps"] > 0
