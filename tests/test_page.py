"""The web page of each kind of result, in a real browser."""
import json
import math
import re
from contextlib import closing
from itertools import combinations

import pytest

from browser import Browser
from saved import FORMAT_1, HOSTILE, KINDS, bw, cluster, fixture, hostile, lat, made_up, rewrite, sampled_kinds, save

LATENCY = ["Latency", "Tail latency", "Latency distribution"]
STEPS = ["Steps of a connection: dialling", "First message and teardown", "Steps of a connection: accepting"]
UNJUDGED = "Measured; no threshold was set"

# The verdict, the plots, and what the first plot's first mark says.
PAGES = {
    "bw": (UNJUDGED, ["Bandwidth against size", "Message rate against size"], "write\n5.203 Gb/s at 64 B"),
    "clock": ("No fault found", [], None),
    "cluster": ("2 faults found", [f"{plot}: {row}" for row in ("bw write 64 KiB", "lat send 8 B")
                                   for plot in ("Links", "Slowest hosts")], "node1 to node2\n1"),
    "connect": (UNJUDGED, ["Distribution of the time to connect"] + STEPS, "count=10\n40.9 ms at the minimum"),
    "doctor": ("No fault found", [], None),
    "failed": ("The run failed", [], None),
    "lat": ("The threshold was met", ["Latency against size", "Tail latency against size", "Latency distribution"],
            "send\n1.04 us at 8 B"),
    "load": (UNJUDGED, LATENCY, "read 8 B idle\n2.30 us"),
    "rates": (UNJUDGED, ["Latency against load", "Tail latency against load", "Latency distribution"],
              "read 8 B\n62.0 us at 10.00 k/s\nachieved 9.999 k/s"),
    "register": (UNJUDGED, ["Registering memory against size"], "register\n11.6 us at 4 KiB"),
    "soak": (UNJUDGED, ["Bandwidth over time"], "write 64 KiB\n26.77 Gb/s at 0"),
    "soak-lat": (UNJUDGED, ["Latency over time", "Latency distribution"], "read 8 B: "),
    "survey": (UNJUDGED, ["Bandwidth", "Message rate"] + LATENCY + STEPS, "send 64 KiB\n40.38 Gb/s"),
    "trace": (UNJUDGED, ["Time in RDMA calls", "Distribution of the slowest calls", "rdma_cm, from call to event",
                         "From post to completion", "Messages by size"], "ibv_get_device_list\n1.95 s"),
}
MARKS = ".plot circle, .plot rect"


@pytest.fixture(scope="module")
def browser():
    with closing(Browser()) as one:
        yield one


@pytest.fixture
def page(sanitized, tmp_path):
    def make(*results, command="report", status=0):
        paths = [save(tmp_path / f"{number}.json", result) for number, result in enumerate(results)]
        sanitized.run(command, *paths, "--html", tmp_path / "page.html", status=status)
        return tmp_path / "page.html"
    return make


def spills(browser):
    """The labels that are not within their figure."""
    return [text for text in browser.each(".plot text", """((a, b) => a.width && (a.left < b.left || a.right > b.right)
        && e.textContent)(e.getBoundingClientRect(), e.closest("figure").getBoundingClientRect())""") if text]


@pytest.mark.parametrize("kind", sampled_kinds("bw", "cluster", "connect", "soak-lat"))
def test_each_kind_has_its_plots_and_hover_and_fetches_nothing(browser, page, kind):
    verdict, titles, tip = PAGES[kind]
    path = page(fixture(kind))
    browser.open(path)
    assert browser.each("main > :first-child h1") == [verdict] and browser.each("figure h2") == titles
    if tip:
        assert browser.hover(f"document.querySelector('{MARKS}')").startswith(tip)
        assert browser.hover("document.querySelector('h1')") is None
    for ticks in browser.each(".curves, .bars", "[...e.querySelectorAll('.tick')].map(t => t.textContent)"):
        assert len(ticks) > 1 and all(re.fullmatch(r"[\d.]+(%| ([num]?s|[KM]?i?B|[kMG]?b?/s))?", t) for t in ticks)
    browser.resize(360)
    assert browser.ask("document.documentElement.scrollWidth") == 360 and not spills(browser)
    assert browser.requests() == [path.as_uri()] and not browser.complaints()

    browser.open(path, scripts=False)
    drawn = browser.each(".plot", f"[...e.querySelectorAll('{MARKS}')].filter(m => m.getBoundingClientRect().width "
                                  "&& m.querySelector('title')).length")
    assert not browser.each("#tip") and len(drawn) == len(titles) and all(drawn)


def test_a_mark_stands_where_its_axes_say(browser, page):
    browser.open(page(made_up(*bw(100, size=1024), *bw(300, size=4096), *bw(400, size=65536))))
    middle = "(b => [b.x + b.width / 2, b.y + b.height / 2])"
    x, y = browser.each("circle", f"{middle}(e.getBoundingClientRect())")[1]
    lines = dict(browser.each("figure:first-child .grid",
                              f"[e.nextSibling.textContent, {middle}(e.getBoundingClientRect())]"))
    assert (x, y) == pytest.approx((lines["4 KiB"][0], lines["300 Gb/s"][1]), abs=0.1)


def test_the_distribution_reaches_the_one_slow_sample(browser, page):
    browser.open(page(made_up(*lat(2000, max=5e6, buckets=[[2000, 99990], [9000, 9], [5e6, 1]]), command="lat")))
    assert [tip.split("\n")[1] for tip in browser.each("circle title")][-3:] == \
        ["2.00 us at 99.9%", "2.00 us at 99.99%", "5.00 ms at the maximum"]


def test_each_step_of_a_connection_starts_where_the_last_ended(page):
    bars = re.findall(r'<rect class="c0" x="([\d.]+)%"[^>]* width="([\d.]+)%"[^>]*><title>(\w+)',
                      page(fixture("connect")).read_text())
    spans = {step: (float(x), float(x) + float(width)) for x, width, step in bars[:11]}
    assert spans["qp_rtr"][0] == pytest.approx(spans["connect"][1], abs=0.02)
    assert spans["total"] == pytest.approx((0, spans["establish"][1]), abs=0.5)


@pytest.mark.parametrize("seconds, last", [(0.9, "1 s"), (280, "5 min"), (4000, "1.25 h"), (86000, "24 h")])
def test_a_long_soak_is_told_in_minutes_or_hours(page, seconds, last):
    text = page(made_up(*bw(1, intervals=[{"start_seconds": at, "gbps": 1} for at in (0, seconds)]))).read_text()
    assert re.findall(r'class="tick x[^>]*>([^<]*)', text)[-1] == last


def test_it_is_dark_on_request_but_not_on_paper(browser, page):
    def ink(**emulated):
        browser.emulate(**emulated)
        return int(re.search(r"\d+", browser.each(".name", "getComputedStyle(e).fill")[0])[0])
    browser.open(page(fixture("connect")))
    assert ink() == ink(scheme="dark", media="print") < 64 and ink(scheme="dark") > 192


def test_several_files_share_each_plot(browser, page):
    old, new = (made_up(*bw(*figures), *bw(1, 1, size=8)) for figures in ((99, 100, 101), (89, 90, 91)))
    browser.open(page(old, new))
    assert browser.each("figure:first-child .legend li") == ["write · 0.json", "write · 1.json"]
    assert browser.hover("document.querySelectorAll('circle')[3]") == \
        "write · 1.json\n90.00 Gb/s at 64 KiB\nrepeats from 89.00 Gb/s to 91.00 Gb/s"
    browser.open(page(old, new, command="compare", status=3))
    assert browser.each(".bad h1") == ["1 regression"] and "-10.0%" in browser.each("td")


def test_one_bad_link_shows_in_a_large_cluster(browser, page):
    result = cluster(300, {(200, 31): 100.0}, failed=[[7, 250]])
    browser.open(page(result | {"findings": [{"kind": "slow_pair", "ends": [31, 200]}]}))
    assert browser.each(".map path.h4, .map path.h5", "e.getAttribute('d')") == ["M10 66h1v1h-1z", "M83 2h1v1h-1z"]
    assert browser.hover("document.querySelector('ellipse')") == "n200 to n31\n100.0 Gb/s"
    assert browser.hover("document.querySelector('.map .plot')", 0.835, 0.025) == "n7 to n250\nfailed"


def test_names_stay_text(browser, page):
    results = [hostile(fixture(kind)) for kind in KINDS] + [hostile(cluster(40))]
    path = page(*results)
    assert "<img" not in path.read_text() and "\x1b" not in path.read_text()
    browser.open(path)
    assert not browser.each("img") and len(browser.each("script")) == 1 and not browser.complaints()
    assert HOSTILE[:20] in browser.hover("document.querySelector('[data-links]')", 0.3)


@pytest.mark.parametrize("number", [0, 5e-324, 1e19])
def test_no_figure_breaks_a_plot(page, number):
    keep = {"schema", "ends", "failed", "end", None}
    results = [rewrite(fixture(kind), lambda key, item: number if type(item) in (int, float) and key not in keep
                       else item) for kind in KINDS]
    assert not re.search(r'="[^"]*\b(nan|inf)\b', page(*results).read_text())


@pytest.mark.parametrize("content", [json.dumps(fixture("bw")), json.dumps(fixture("bw"))[:300],
                                     json.dumps(bw(1)[0]) + "\n"], ids=["whole", "cut", "jsonl"])
def test_a_result_is_not_replaced_by_a_page(sanitized, tmp_path, content):
    (tmp_path / "old").write_text(content)
    assert "would be lost" in sanitized.run("report --html", tmp_path / "old", FORMAT_1 / "bw.json", status=2).err
    assert (tmp_path / "old").read_text() == content


def test_what_was_not_judged_is_not_green(browser, page):
    browser.open(page(made_up(*bw(100)), made_up(*bw(90)), command="compare", status=4))
    (gist,) = browser.each(".verdict.warn h1 + p")
    assert browser.each("h1") == ["Not judged"] and "bw write 64 KiB" in gist
    assert gist.endswith("run: rdmameter bw HOST --op write --size 65536 --repeat 5 --output again.json")
    browser.open(page(cluster(4) | {"partial": True}))
    assert browser.each(".verdict.warn h1") == ["Not finished"]


def test_a_cut_pair_is_cut_both_ways_in_every_map(browser, page):
    browser.open(page(fixture("cluster")))
    cut = "not tried: the pair is cut"
    assert browser.each(".map rect.h5") == ["node2 to node5\nfailed", f"node5 to node2\n{cut}",
                                            f"node2 to node5\n{cut}", f"node5 to node2\n{cut}"]
    finding = {"kind": "unreachable", "ends": [7, 250]}
    browser.open(page(cluster(300, failed=[[7, 250]]) | {"findings": [finding]}))
    assert browser.each(".map path.h5", "e.getAttribute('d')") == ["M83 2h1v1h-1zM2 83h1v1h-1z"]


@pytest.mark.parametrize("files, ops", [(1, 8), pytest.param(2, 4, marks=pytest.mark.full), (11, 1)])
def test_many_lines_can_be_told_apart_even_where_they_coincide(browser, page, files, ops):
    result = made_up(*(row for op in range(ops) for size in (8, 4096) for row in bw(size / 20, size=size, op=f"o{op}")))
    browser.open(page(*[result] * files))
    looks = browser.each("figure:first-child .plot path", "(s => s.stroke + s.strokeDasharray)(getComputedStyle(e))")
    assert len(set(looks)) == len(looks) == 8 and len(browser.each(".curves path")) == files * ops
    places = browser.each("figure:first-child text.number", "(b => [b.x, b.y])(e.getBoundingClientRect())")
    assert len(places) == 8 and min(math.dist(a, b) for a, b in combinations(places, 2)) > 12 and not spills(browser)
    browser.hover("document.querySelector('li.s3')")
    assert browser.each("figure:first-child .plot > g:has(path)", "getComputedStyle(e).opacity == 1") == \
        [number == 2 for number in range(8)]
