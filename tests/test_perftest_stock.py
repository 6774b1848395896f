"""The compatible commands against a stock perftest, on the reference device."""
import pytest

from perftest_kit import check_both_roles, pair, refdev_matrix, sampled


@pytest.mark.parametrize("command, options", sampled(refdev_matrix(), 13))
def test_both_roles_complete(refdev, command, options):
    both = f"-F {options}" + ("" if "-D" in options else " -n 10")
    check_both_roles(lambda folders: pair(refdev, command, both, folders=folders), "refdev", command, options, 10)
