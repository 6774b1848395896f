"""What the tests of connect, here and in the guests, ask of its rows."""
SET_UP = "create_id bind_addr resolve_addr resolve_route create_qp qp_init qp_rtr qp_rts connect establish".split()
TEAR_DOWN = ["disconnect", "destroy_qp", "destroy_id"]


def steps(rows, end=0, **params):
    """One end's rows of one batch, by step."""
    chosen = [row for row in rows if row["test"] == "connect" and row["params"].get("end", 0) == end
              and params.items() <= row["params"].items()]
    assert len({row["step"] for row in chosen}) == len(chosen)
    return {row["step"]: row for row in chosen}


def time_of(row, key="mean"):
    return row["latency_ns"][key]


def accounted(batch):
    """Checks that each connection is counted once, and timed only if it was made. Returns the total's row."""
    total = batch["total"]
    assert total["operations"] + total["failed"] + total["unfinished"] == total["params"]["count"]
    assert sum(row["failed"] for step, row in batch.items() if step not in ["total", *TEAR_DOWN]) == total["failed"]
    for step, row in batch.items():
        assert sum(row.get("failures", {}).values()) == row["failed"]
        assert row.get("latency_ns", {"count": row["operations"]})["count"] == row["operations"]
        if step in TEAR_DOWN:
            assert row["operations"] + row["failed"] <= total["operations"]
        else:
            assert row["operations"] == total["operations"]
    return total


def all_made(batch, count):
    accounted(batch)
    assert {(row["status"], row["operations"], row["latency_ns"]["count"]) for row in batch.values()} \
        == {("ok", count, count)}
    return list(batch)


def explained(batch):
    """The part of the total that the steps account for."""
    return sum(time_of(row) for step, row in batch.items() if step in SET_UP) / time_of(batch["total"])
