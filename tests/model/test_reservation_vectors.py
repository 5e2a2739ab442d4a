import json

from tests.support.clusters import read
from webhook.model.names import INT32_MAX
from webhook.model.quantity import parse_resources


def test_reservations_are_read_as_koordinator_reads_them(shared):
    cases = json.loads((shared / "vectors" / "reservation.json").read_text())
    assert cases
    for case in cases:
        reservation = read(case["reservation"])
        unplaced = read(case["reservation"] | {"status": None})  # the template is kept only while it waits
        ours = {
            "expect_priority": INT32_MAX if reservation.priority is None else reservation.priority,
            "expect_requests": {
                name: amount for name, amount in reservation.requests.items() if name != "pods"
            },
            "expect_labels": reservation.labels,
            "expect_namespace": unplaced.as_pod().namespace,
            "expect_node": reservation.node,
        }
        theirs = {key: value for key, value in case.items() if key.startswith("expect_")}
        if "expect_requests" in theirs:
            theirs["expect_requests"] = parse_resources(theirs["expect_requests"])
        assert {key: ours[key] for key in theirs} == theirs, case["name"]
