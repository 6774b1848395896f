"""The libfabric 2 that scripts/libfabric2 installs. Give LIBFABRIC2 as env, in a test marked needs_libfabric2."""
import pytest

from harness import ROOT

FOLDER = ROOT / "build" / "libfabric2" / "lib"
LIBFABRIC2 = {"LD_LIBRARY_PATH": str(FOLDER)}
needs_libfabric2 = pytest.mark.skipif(not FOLDER.exists(), reason="scripts/libfabric2 has not installed libfabric 2")

# Runs a test once with each library, given as its argument `library`.
each_libfabric = pytest.mark.parametrize("library", [pytest.param({}, id="debian"),
                                                     pytest.param(LIBFABRIC2, id="2", marks=needs_libfabric2)])
