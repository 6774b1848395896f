"""librdmameter, as a program that links it sees it."""
import re
import subprocess

import pytest

from harness import BUILD, ROOT
from traced import PROBED, trace

LIBRARY = BUILD / "src" / "lib" / "librdmameter.so"
LINE = re.compile(r"([^:]+):([0-9a-f]+):([0-9a-f]+): (\d+) us\((\d+) us(!!!)?\): (.*)")


def output(*argv, **options):
    return subprocess.check_output([str(word) for word in argv], text=True, **options)


def table(text):
    return {line.split()[0]: int(line.split()[1]) for line in text.splitlines()[1:] if not line.startswith("#")}


def probed(host, arguments, program=PROBED, **options):
    return host.spawn(program, arguments, **options).wait().expect()


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -std=c++11 -x c++", "cc -static"])
def test_the_example_builds_with_pkg_config_and_runs(host, tmp_path, compiler):
    flags = output("env", f"PKG_CONFIG_PATH={BUILD}/meson-uninstalled", "pkg-config", "--cflags", "--libs", "rdmameter")
    output(*compiler.split(), "-D_DEFAULT_SOURCE", "-Wall", "-Wextra", "-Wshadow", "-Werror", ROOT / "examples/sites.c",
           *flags.split(), "-o", tmp_path / "sites")
    ended = probed(host, "", tmp_path / "sites", env={"LD_LIBRARY_PATH": LIBRARY.parent})
    assert table(ended.out) == {"all_messages": 1, "send_message": 100} and ended.err == ""


@pytest.mark.parametrize("language", ["c", "c++"])
def test_disabled_it_leaves_the_statements_and_needs_no_library(host, tmp_path, language):
    output("cc", "-x", language, "-DRDMM_DISABLE", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include",
           ROOT / "examples/sites.c", "-o", tmp_path / "sites")
    assert "usleep" in output("nm", tmp_path / "sites")
    ended = probed(host, "", tmp_path / "sites", env={"RDMAMETER_LOG": "all"})
    assert ended.out == ended.err == ""


def test_it_exports_what_the_header_declares_with_a_version_and_needs_only_libc():
    declared = re.findall(r"^(?!static)\w[^(\n]*\b(rdmm_\w+)\(", (ROOT / "include/rdmameter.h").read_text(), re.M)
    exported = re.findall(r" T (\S+)", output("nm", "-D", LIBRARY))
    assert sorted(exported) == sorted(f"{name}@@RDMM_1.0" for name in declared)
    for library in LIBRARY, BUILD / "rdmameter-trace.so":
        needed = re.findall(r"NEEDED\s+(\S+)", output("objdump", "-p", library))
        assert [name for name in needed if not name.startswith("ld")] == ["libc.so.6"]


def test_a_span_is_true_and_ends_however_its_statement_is_left(host, tmp_path):
    probed(host, "shapes 20000", env={"RDMAMETER_STATS": tmp_path / "stats"})
    assert table((tmp_path / "stats").read_text()) == {"nap": 1, "left_early": 5, "outer": 2, "inner": 2}


def test_sixteen_threads_count_exactly_while_another_reads_and_resets(host, tmp_path, thread_sanitized):
    for program, count in (PROBED, 100000), (thread_sanitized / "probed", 3000):
        ended = probed(host, f"threads {count}", program, env={"RDMAMETER_STATS": tmp_path / "stats"})
        assert table((tmp_path / "stats").read_text()) == {"work": 16 * count} and ended.err == ""


def test_memory_does_not_grow_with_threads_that_have_ended(host):
    assert probed(host, "churn 2000").out == probed(host, "churn 2").out


def test_the_child_of_a_fork_has_its_own_figures_and_file(host, tmp_path):
    probed(host, "forks 10", env={"RDMAMETER_STATS": tmp_path / "stats"})
    assert table((tmp_path / "stats").read_text()) == {"work": 10}
    assert sorted(table(path.read_text())["work"] for path in tmp_path.glob("stats.*")) == [20, 30]


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_under_trace_sites_join_the_result_and_each_process_still_reads_only_its_own(host, tmp_path, clock):
    assert trace(host, tmp_path, "--clock", clock, PROBED, "forks 10").counts("site") == {"work": 60}
    assert trace(host, tmp_path, "--clock", clock, PROBED, "shapes 1000").counts("site")["left early"] == 5


def test_sites_beyond_the_limit_are_said_to_be_missing(host):
    text = probed(host, "crowd 4200", env={"RDMAMETER_STATS": "/dev/stdout"}).out
    assert len(table(text)) == 4095 and "missing" in text


def test_a_table_that_cannot_be_written_is_said_so_and_the_status_stays(host, tmp_path):
    assert "No such file" in probed(host, "spans 1", env={"RDMAMETER_STATS": tmp_path / "no" / "stats"}).err


def log(text):
    return [LINE.fullmatch(line).groups() for line in text.splitlines()]


def test_log_lines_have_their_form_and_a_stall_is_marked(host):
    process = host.spawn(PROBED, "lines 600000", env={"RDMAMETER_LOG": "CM, qp"})
    first, second, long = log(process.wait().expect().err)
    assert first[1:3] == (f"{process.pid:x}",) * 2 and first[5:] == (None, "first: No such file or directory")
    assert int(second[4]) == int(second[3]) - int(first[3]) >= 599000
    assert second[5:] == ("!!!", "second two?lines?") and 900 < len(long[6]) < 1024


@pytest.mark.parametrize("categories, lines", [("", 0), ("q", 0), ("qp", 1), ("cm", 2), ("all", 5)])
def test_only_the_named_categories_are_logged(host, categories, lines):
    assert len(log(probed(host, "lines 0", env={"RDMAMETER_LOG": categories}).err)) == lines


@pytest.mark.parametrize("stall, mark", [("10ms", "!!!"), ("0.01 S", "!!!"), ("10000us", "!!!"), ("5min", None)])
def test_the_stall_can_be_set(host, stall, mark):
    assert log(probed(host, "lines 20000", env={"RDMAMETER_LOG": "cm,qp", "RDMAMETER_STALL": stall}).err)[1][5] == mark


@pytest.mark.parametrize("name, value", [("RDMAMETER_STALL", "100"), ("RDMAMETER_LOG_FILE", "/dev/null/log")])
def test_a_bad_setting_is_named_and_no_line_is_lost(host, name, value):
    complaint, line = log(probed(host, "lines 0", env={"RDMAMETER_LOG": "qp", name: value}).err)
    assert name in complaint[6] and value in complaint[6] and line[6].startswith("second")


def test_threads_that_log_to_one_file_leave_whole_lines(host, tmp_path):
    process = host.spawn(PROBED, "chorus 200", env={"RDMAMETER_LOG": "cm", "RDMAMETER_LOG_FILE": tmp_path / "log.%p"})
    assert process.wait().expect().err == ""
    lines = log((tmp_path / f"log.{process.pid}").read_text())
    assert len(lines) == 3200 and len({line[2] for line in lines}) == 16
