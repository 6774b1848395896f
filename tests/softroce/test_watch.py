"""`watch` on the kernel's own UD, with loss and delay of a known size."""
from harness import RDMAMETER, wait_until
from watching import Metrics

SCRAPE = "busybox wget -qO- http://127.0.0.1:9510/metrics"


def rise(guest, before, name, **labels):
    return Metrics(guest.shell(SCRAPE).out).total(name, **labels) - before.total(name, **labels)


def answered(guest):
    return sum(Metrics(guest.shell(f"{SCRAPE} || true").out).values("probe_rtt_seconds_count"))


def test_loss_and_delay_are_measured_as_such(a, b):
    for guest in a, b:
        guest.spawn(RDMAMETER, f"watch --hosts {a.address},{b.address} --interval 10ms --timeout 2s")
    wait_until(lambda: answered(a) > 300, "answers")
    quiet = Metrics(a.shell(SCRAPE).out)
    assert quiet.total("probes_lost_total") == 0
    base = quiet.total("probe_rtt_seconds_sum") / quiet.total("probe_rtt_seconds_count")

    a.netem("delay 20ms loss 5%")
    wait_until(lambda: rise(a, quiet, "probes_lost_total") > 0, "the first loss")
    before = Metrics(a.shell(SCRAPE).out)
    wait_until(lambda: rise(a, before, "probes_sent_total") >= 1500, "enough probes")
    after = Metrics(a.shell(SCRAPE).out)
    sent, lost, seconds, timed = (after.total(name) - before.total(name) for name in (
        "probes_sent_total", "probes_lost_total", "probe_rtt_seconds_sum", "probe_rtt_seconds_count"))
    print(f"{lost:.0f} of {sent:.0f} lost; the mean of {timed:.0f} round trips went from {base} to {seconds / timed}")
    assert 0.025 < lost / sent < 0.08
    # No round trip is quicker than the delay. A busy machine lengthens some, so only the quickest have a limit.
    within = {le: after.total("probe_rtt_seconds_bucket", le=le) - before.total("probe_rtt_seconds_bucket", le=le)
              for le in ("0.01", "0.025")}
    assert within["0.01"] == 0 < within["0.025"] and seconds / timed > 0.02
    assert after.total("peer_up") == 1
