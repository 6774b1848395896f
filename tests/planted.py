"""Holds the findings on a simulated cluster against the faults that were planted in it."""
from typing import Any

MIXED = {"SIMULATED_KINDS": "host,pair,group,path,rail", "SIMULATED_RAILS": "2", "SIMULATED_ROCE": "1"}


def names(finding: Any, fault: Any, planted: Any) -> bool:
    if finding["rail"] != fault["rail"]:
        return False
    hosts, truth = set(finding["hosts"]), set(fault["hosts"])
    # A host that is dead, or slower than the uplink, shows nothing of its leaf.
    unseen = {other["hosts"][0] for other in planted if len(other["hosts"]) == 1 and other["rail"] == fault["rail"]}
    if fault["kind"] == "slow_path":
        if finding["kind"] == "slow_path" and not finding["both_ends"]:
            leaves = {host for other in planted if other["kind"] == "slow_path" and other["rail"] == fault["rail"]
                      for host in other["hosts"]}
            return bool(hosts & truth) and hosts - unseen <= leaves
        # Few links do not tell which end is at fault. Both are named, and said to be slow on some paths only.
        paths = finding.get("paths", {"bad": 0, "tried": 0})
        return finding["kind"] in ("slow_path", "slow_pair") and bool(hosts & truth) and paths["bad"] < paths["tried"]
    if fault["kind"] == "slow_group":
        hosts, truth = hosts - unseen, truth - unseen
    return bool(finding["kind"] == fault["kind"] and hosts == truth)


def missed(summary: Any) -> list[Any]:
    """The planted faults that no finding names."""
    planted = summary["planted"]
    return [fault for fault in planted if not any(names(finding, fault, planted) for finding in summary["found"])]


def false(summary: Any) -> list[Any]:
    """The findings that name no planted fault."""
    planted = summary["planted"]
    return [finding for finding in summary["found"] if not any(names(finding, fault, planted) for fault in planted)]
