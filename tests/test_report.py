"""report as text, CSV and metrics, and the care with which it reads."""
import csv
import io
import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import SCHEMA
from saved import FORMAT_1, KINDS, bw, cluster, fixture, hostile, lat, made_up, on_host, rewrite, sampled_kinds, save

SAYS = {
    "bw": "write 64 B 207936 26.2 ms 4.069 Gb/s", "clock": "cost 20.0 ns", "cluster": "node3 is slow: 47.81 Mb/s",
    "connect": "create_id 137 us 29.1 ms", "doctor": "No fault was found", "failed": "no such device: nosuch0",
    "lat": "send 8 B 400 996 ns 1.04 us", "load": "loaded with 54.13 Gb/s", "rates": "achieved 299.9 k/s",
    "register": "pinned 1 MiB 10 3.32 ms", "soak": "19.65 Gb/s - 37.48 k/s - from 0.020 s",
    "soak-lat": "574 us from 0.021 s", "survey": "send-imm 1.04 us 6.51 us", "trace": "ibv_reg_mr 6 36.1 ms",
}
FORMS = ["", "--csv", "--prometheus --html r.html"]


def table(ended):
    return list(csv.DictReader(io.StringIO(ended.out), strict=True))


def gauges(ended):
    samples = [sample for family in text_string_to_metric_families(ended.out) for sample in family.samples]
    series = [line.rpartition(" ")[0] for line in ended.out.splitlines() if not line.startswith("#")]
    assert len(set(series)) == len(samples), "a series comes twice"
    return lambda name, **labels: [sample.value for sample in samples
                                   if sample.name == f"rdmameter_{name}" and labels.items() <= sample.labels.items()]


@pytest.mark.parametrize("kind", KINDS)
def test_format_1_is_still_read(sanitized, kind):
    """The fixtures are never regenerated: every release must read them."""
    result, path = fixture(kind), FORMAT_1 / f"{kind}.json"
    SCHEMA.validate(result)
    ended = sanitized.run("report", path)
    assert SAYS[kind] in re.sub(" +", " ", ended.out + ended.err)
    lines = [line for line in table(sanitized.run("report --csv", path))
             if line["step"] != "interval" and line["kind"] != "link"]
    assert [(float(line["gbps"] or 0), float(line["p50_ns"] or 0)) for line in lines] == \
        [(row.get("gbps", 0), row.get("latency_ns", {}).get("p50", 0)) for row in result["results"]]
    assert gauges(sanitized.run("report --prometheus", path))("success") == [result["error"] is None]


@pytest.mark.parametrize("form", ["", "--csv"])
@pytest.mark.parametrize("command", [
    "lat --op send,read --count 30", "bw --queues 2 --time 20ms --interval 5ms", "survey --count 5",
    "connect --count 3", "register --size 4k,8k --count 2", "clock"])
def test_a_saved_result_reads_as_it_did_when_it_ran(refdev, tmp_path, command, form):
    live = refdev.run(command, form, "--output", tmp_path / "r.json")
    assert refdev.run("report", form, tmp_path / "r.json").out == live.out


def later(members):
    return members if "schema" not in members else members | {"novelty": [{"a": 2**70}], "results": [
        row | {"novelty": {"b": None}} for row in members["results"]]}


REWRITES = [
    lambda result: json.dumps(result, indent="\t", sort_keys=True).encode(),
    lambda result: json.dumps(rewrite(result, members=lambda members: dict(reversed(members.items())))).encode(),
    lambda result: json.dumps(result, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    lambda result: json.dumps(result, indent=2).replace("\n", "\r\n").encode("utf-16"),
    lambda result: json.dumps(rewrite(result, lambda _, item: float(item) if type(item) is int else item)).encode(),
    lambda result: json.dumps(rewrite(result, members=later)).encode(),
]


@pytest.mark.parametrize("kind", sampled_kinds("bw", "cluster", "trace"))
def test_a_file_that_was_saved_another_way_gives_the_same_report(refdev, tmp_path, kind):
    def reports(content):
        (tmp_path / "r.json").write_bytes(content)
        outs = [refdev.run("report", form, "r.json", cwd=tmp_path).out for form in FORMS]
        return outs + [(tmp_path / "r.html").read_text()]
    wanted = reports((FORMAT_1 / f"{kind}.json").read_bytes())
    for change in REWRITES:
        assert reports(change(fixture(kind))) == wanted


def test_a_later_releases_test_is_shown_with_the_figures_that_we_know(sanitized, tmp_path):
    path = save(tmp_path / "r.json", made_up(*bw(1), {"test": "teleport", "status": "ok", "gbps": 7}, command="x"))
    assert "teleport  bandwidth 7.000 Gb/s" in sanitized.run("report", path).out


GOOD = json.dumps(made_up(*lat(2000)), indent=1)


@pytest.mark.parametrize("content, message", [
    ("", "line 1: the file is empty"), (GOOD[:200], r"line \d+, column \d+: the file is cut short"),
    (GOOD + GOOD, "line .* more follows"), ('{"a": 1}', "at the top: .* no result"), ("[1]", "at the top"),
    ("test,op\n", "line 1: this is no result"), ("\x7fELF\0", "byte 5 is zero"), ("[" * 9999, "line 1.* 2048 deep"),
    (GOOD.replace("2000", '"2000"'), r"\.results\[0\]\.latency_ns\.p50 is not a number"),
    (GOOD.replace("2000", "-1"), r"\.results\[0\]\.latency_ns\.p50"), (GOOD.replace("2000", "NaN"), "line .* JSON"),
    (GOOD.replace('"schema": 1', '"schema": 2'), r"\.schema is 2"),
    (GOOD.replace('"results"', '"rows"'), r"\.results is missing"),
    (GOOD.replace('"op"', '"test"'), "line .* duplicate"), (GOOD.replace('"ok"', '"Failed"'), r".*\.status is not ok"),
    ('{"test_info": {}, "results": {"MsgSize": 2,}}', "line 1, column 44: this is not valid JSON"),
    (json.dumps(cluster(3)).replace("[0, 1, 2]", "[0, 1, 3]"), r".*matrix\.ends\[2\] is not one of"),
    (json.dumps(cluster(3, failed=[[0, 7]])), r".*matrix\.failed\[0\]"),
    (json.dumps(cluster(3, sparse=True)).replace("[2, 0,", "[2, 9,"), r".*matrix\.links\[2\]"),
], ids=lambda value: value[:24].replace("\0", ""))
def test_a_bad_file_is_refused_with_its_name_and_the_place(sanitized, tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    for command in "report", "compare":
        ended = sanitized.run(command, FORMAT_1 / "bw.json", tmp_path / "bad.json", status=2)
        assert re.search("bad.json: " + message, ended.err) and not ended.out


def test_what_cannot_be_read_is_refused_at_once(sanitized, tmp_path):
    with open(tmp_path / "huge", "w") as huge:
        huge.truncate(2**40)
    for path, message in ("huge", "larger than 512 MiB"), ("none", "No such file"), \
            ("/dev/zero", "byte 1 is zero"):
        assert message in sanitized.run("report", tmp_path / path, status=2).err


def test_standard_input_is_a_file_too(sanitized):
    with open(FORMAT_1 / "bw.json") as file:
        assert sanitized.run("report -", stdin=file).out == sanitized.run("report", FORMAT_1 / "bw.json").out


@pytest.mark.parametrize("kind", sampled_kinds("bw", "cluster", "doctor", "trace"))
def test_names_stay_text(sanitized, tmp_path, kind):
    path = save(tmp_path / "=\x1b.json", hostile(fixture(kind)))
    ended = sanitized.run("report --histogram", path, path)
    assert not re.search("[\0-\t\v-\x1f]|^</script>", ended.out + ended.err, re.M)
    cells = [cell for line in table(sanitized.run("report --csv", path, path)) for cell in line.values()]
    assert not [cell for cell in cells if re.match(r"\s*[-=+@]", cell)]
    assert kind == "failed" or any(cell.startswith("'=1+<img") for cell in cells)
    assert gauges(sanitized.run("report --prometheus", path, path))("success")


def test_a_clusters_csv_has_a_line_for_each_link(sanitized, tmp_path):
    path = save(tmp_path / "r.json", cluster(3, {(2, 0): 200.1}, failed=[[0, 1]]))
    summary, *links = table(sanitized.run("report --csv", path))
    assert (summary["host"], summary["gbps"], len(links)) == ("", "390", 6)
    odd = [line for line in links if line["gbps"] != "390"]
    assert {(line["host"], line["peer_host"], line["status"], line["gbps"]) for line in odd} \
        == {("n2", "n0", "ok", "200.1"), ("n0", "n1", "failed", "")}


def test_gauges_are_in_base_units(sanitized, tmp_path):
    paths = [save(tmp_path / "a.json", made_up(*bw(399, 400, 401), *lat(2000, p99=2500))),
             save(tmp_path / "b.json", cluster(4, {(1, to): 80 for to in range(4)}))]
    gauge = gauges(sanitized.run("report --prometheus", *paths, "--expect gbps>100", status=3))
    assert gauge("bandwidth_bytes_per_second", host="a", peer_host="b", op="write", size_bytes="65536") == [50e9]
    assert gauge("latency_seconds", statistic="p99") == [2.5e-6]
    assert gauge("host_bandwidth_bytes_per_second", host="n1") == [10e9, 48.75e9]
    assert gauge("expectation_met") == [1, 0]


def test_two_commands_or_two_clusters_share_no_series(sanitized, tmp_path):
    def series(result):
        out = sanitized.run("report --prometheus", save(tmp_path / "r.json", result)).out
        return {line.rpartition(" ")[0] for line in out.splitlines() if not line.startswith("#")}

    def run(line):
        return series(made_up(*bw(1), command=line.split()[1], command_line=line.split()))
    assert not run("x bw b") & run("x survey b") and not run("x bw b") & run("x bw b --mtu 1024")
    assert run("x bw b") == run("./x bw b --output today.json --repeat 3 --json")
    other = cluster(4) | {"ends": [{"host": f"gpu{i}", "rail": 0} for i in range(4)]}
    assert not series(cluster(4)) & series(other)


def test_counters_are_summed_over_a_runs_rows(sanitized, tmp_path):
    rows = bw(1, 1, ends=[{"counters": {"symbol_error": 3}}, {"counters": {"out_of_buffer": 5}}])
    hosts = cluster(3)
    hosts["ends"][1]["counters"] = {"link_downed": 2}
    paths = save(tmp_path / "a.json", made_up(*rows)), save(tmp_path / "b.json", hosts)
    gauge = gauges(sanitized.run("report --prometheus", *paths, *paths))
    assert gauge("port_counter_increase", counter="symbol_error", end="near", host="a") == [6]
    assert gauge("port_counter_increase", counter="out_of_buffer", end="far") == [10]
    assert gauge("port_counter_increase", counter="link_downed", host="n1", cluster="n0..n2") == [2]


@pytest.mark.parametrize("mark, words", [({"status": "failed", "cut_short": True}, "cut short"),
                                         ({"starved": True}, "starved")])
def test_a_marked_row_shows_its_figures_and_its_mark(sanitized, tmp_path, mark, words):
    path, key = save(tmp_path / "r.json", made_up(*bw(123, **mark))), words.replace(" ", "_")
    assert re.search(f"123.0 Gb/s.*{words}", sanitized.run("report", path).out)
    (line,) = table(sanitized.run("report --csv", path))
    assert (line["gbps"], line[key]) == ("123", "true")
    assert re.search(f"<td[^>]*>123.0 Gb/s</td>.*<td>{words}", sanitized.run("report --html -", path).out)
    assert gauges(sanitized.run("report --prometheus", path))(key) == [1]


def test_repeats_are_summed_up(sanitized, tmp_path):
    out = sanitized.run("report", save(tmp_path / "r.json", made_up(*bw(50, 99, 100, 101, 110)))).out
    assert "bw write 64 KiB bandwidth 5 100.0 Gb/s 50.00 Gb/s 110.0 Gb/s 60.0%" in re.sub(" +", " ", out)
    assert re.search(r"lat read 8 B +median +3 ", sanitized.run("lat --op read --count 20 --repeat 3").out)
    assert "centre" not in sanitized.run("lat --op read --count 20").out


def test_hosts_are_ranked_and_those_that_stand_out_are_named(sanitized, tmp_path):
    for i, gbps in enumerate([390, 388, 200, 391, 370, 389, 390]):
        save(tmp_path / f"n{i}.json", on_host(f"n{i}", *bw(gbps)))
    out = sanitized.run("report", tmp_path).out
    assert out.startswith("n2: stands out, with bandwidth 200.0 Gb/s where the median is 389.0 Gb/s (bw write 64 KiB)"
                          "\n\n")
    assert re.findall(r"^(n\d) +[\d.]+ Gb/s", out, re.M) == ["n2", "n4", "n1", "n5", "n0", "n6", "n3"]
    assert "<li>n2: stands out" in sanitized.run("report --html -", tmp_path).out
    save(tmp_path / "n2.json", on_host("n2", *bw(200, starved=True)))
    save(tmp_path / "n7.json", on_host("n7", error={"code": "no_device", "message": "no device"}))
    out = sanitized.run("report", tmp_path).out
    assert "stands out" not in out and "n2: starved" in out and "n7 measured nothing: no device" in out
    assert sanitized.run("report", *tmp_path.glob("n[0135].json")).out.startswith("No host stands out")


def test_jsonl_is_read_and_passes_only_if_it_is_whole(sanitized, tmp_path):
    path, whole = tmp_path / "r.jsonl", tmp_path / "r.json"
    text = sanitized.run("bw --size 8,64,4k --count 50 --jsonl --output", whole).out
    for saved in text, text.replace("\n", "\r\n\r\n"), text.rstrip():
        path.write_text(saved)
        assert sanitized.json("report", path, "--expect operations==50").rows == sanitized.json("report", whole).rows
    for saved, rows in (text[:-40], 2), ("".join(text.splitlines(True)[:2]), 2), (text.splitlines()[0], 1):
        path.write_text(saved)
        assert len(sanitized.json("report", path, "--expect operations==50", status=4).rows) == rows
        assert "4 KiB is not in" in sanitized.run("compare", whole, path, "--only 4k --only 8 --figure operations",
                                                  status=4).out
    path.write_text(text[:-2] + ",}\n")
    assert "r.jsonl: line 3: this is not a row" in sanitized.run("report", path, status=2).err
    path.write_text(text.replace("\n", "\n{\n", 1))
    assert "r.jsonl: line 2: this is not a row" in sanitized.run("report", path, status=2).err


def test_the_intervals_of_a_killed_soak_make_a_row(sanitized, tmp_path):
    rows = [row | {"step": "interval", "interval": i, "start_seconds": i, "seconds": seconds, "operations": 10}
            for i, (row, seconds) in enumerate(zip(bw(100, 200), (1, 3)))]
    (tmp_path / "r").write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"test": "b')
    row = sanitized.json("report", tmp_path / "r", "--expect gbps>1", status=4).row
    assert (row["gbps"], row["operations"], row["cut_short"], len(row["intervals"])) == (175, 20, True, 2)
