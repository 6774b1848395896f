import subprocess

import pytest

from harness import ROOT


@pytest.fixture(scope="package")
def thread_sanitized(tmp_path_factory):
    """A folder with the test programs and the tracer, built with the thread sanitizer."""
    folder = tmp_path_factory.mktemp("tsan")
    probe, here = sorted(ROOT.glob("src/lib/*.c")), ROOT / "tests" / "trace"
    tracer = [path for path in sorted(ROOT.glob("src/trace/*.c")) if path.name != "lookup.c"]

    def cc(*arguments):
        subprocess.run(["cc", "-O2", "-g", "-D_GNU_SOURCE", "-fno-math-errno", "-fPIC", f"-I{ROOT}/include",
                        f"-I{ROOT}/src", *arguments], check=True, cwd=folder)

    cc("-c", ROOT / "src/trace/lookup.c")  # it runs before the sanitizer is ready
    cc("-fsanitize=thread", "-shared", "-fvisibility=hidden", f"-Wl,--version-script={ROOT}/src/trace/trace.map",
       *tracer, *probe, "lookup.o", "-o", "tracer.so")
    cc("-fsanitize=thread", here / "probed.c", *probe, "-o", "probed")
    cc("-fsanitize=thread", here / "subject.c", "-libverbs", "-o", "subject")
    return folder
