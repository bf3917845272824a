"""Google's own integration tests, which ship in the Go client's module."""

import collections
import json

from programs import GO, run

PREFIX = "TestIntegration_"
# docs/clients.md lists these too. Each test that cannot pass must fail with the given words.
EXCUSED = {
    # It reads a 5 MiB row, and in emulator mode the client accepts messages of up to 4 MiB.
    "LargeReadsWritesAndScans": "Big read: rpc error: code = ResourceExhausted desc = grpc: "
    "received message larger than max",
}
# These wait for GetClientConfiguration, which is UNIMPLEMENTED, and then inspect a fake server of
# their own, so they fail against any other.
NOT_RUN = "SessionVRpc_"


def test_googles_integration_tests_pass(cluster, capsys):
    chosen = [f"-run=^{PREFIX}", f"-skip=^{PREFIX}{NOT_RUN}"]
    command = [*GO, "test", "-json", "-count=1", *chosen, "cloud.google.com/go/bigtable"]
    result = run(command, cluster.addresses[0])

    names, output = collections.defaultdict(set), collections.defaultdict(str)
    for event in map(json.loads, result.stdout.splitlines()):
        name = event.get("Test", "").removeprefix(PREFIX)
        output[name.partition("/")[0]] += event.get("Output", "")
        if name and "/" not in name:
            names[event["Action"]].add(name)
    with capsys.disabled():
        print({action: len(names[action]) for action in ("run", "pass", "skip", "fail")})

    unexcused = names["run"] - names["pass"] - names["skip"] - set(EXCUSED)
    assert not unexcused, "".join(output[name] for name in unexcused)
    assert len(names["pass"]) >= 13, output[""] + result.stderr
    # This also shows that BIGTABLE_EMULATOR_HOST was obeyed: without it the limit is 100 MiB.
    for name, words in EXCUSED.items():
        assert words in output[name]
