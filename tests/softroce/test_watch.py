"""`watch` on the kernel's own UD, with loss and delay of a known size."""
from functools import partial

import pytest

from harness import RDMAMETER, wait_until
from watching import Metrics


def scrape(guest):
    return Metrics(guest.shell("sleep 1; busybox wget -qO- http://127.0.0.1:9510/metrics || true").out)


def after(guest, before, name, more):
    """The metrics, once one of them has risen by so much."""
    return wait_until(lambda: sum((now := scrape(guest)).values(name)) >= sum(before.values(name)) + more and now,
                      name, 300)


def rise(before, now, name, **labels):
    return now.total(name, **labels) - before.total(name, **labels)


@pytest.mark.full
def test_loss_and_delay_are_measured_as_such(a, b):
    for guest in a, b:
        guest.spawn(RDMAMETER, f"watch --hosts {a.address},{b.address} --interval 25ms --timeout 2s")
    quiet = after(a, Metrics(""), "probes_sent_total", 150)
    assert quiet.total("probes_lost_total") == 0

    a.netem("delay 20ms loss 5%")
    before = after(a, quiet, "probes_lost_total", 1)
    risen = partial(rise, before, after(a, before, "probes_sent_total", 800))
    sent, lost, timed = risen("probes_sent_total"), risen("probes_lost_total"), risen("probe_rtt_seconds_count")
    mean, buckets = risen("probe_rtt_seconds_sum") / timed, partial(risen, "probe_rtt_seconds_bucket")
    print(f"{lost:.0f} of {sent:.0f} lost; {buckets(le='0.025'):.0f} of {timed:.0f} round trips within 25 ms, "
          f"with a mean of {1000 * mean:.1f} ms")
    assert 0.02 < lost / sent < 0.09  # four standard deviations
    # No round trip is quicker than the delay. A busy machine lengthens some, so only the quickest have a limit.
    assert buckets(le="0.01") == 0 < buckets(le="0.05") and mean > 0.02
