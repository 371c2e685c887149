"""Who can connect to a real worker, in a network namespace of the test's own."""

import json
import subprocess
import sys

import pytest

IN_A_NAMESPACE = """
import json, os, socket, subprocess, sys, time

def can_connect(source):
    try:
        socket.create_connection((source, 2222), timeout=1, source_address=(source, 0)).close()
    except OSError:
        return False
    return True

sources = sys.argv[1:]
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
for address in sources:
    flags = ["nodad"] if ":" in address else []
    subprocess.run(["ip", "address", "add", address, "dev", "lo", *flags], check=True)
os.environ["TFBERT_WORKER_NETWORKS"] = "192.0.2.64/26,2001:db8:1::/48"
os.environ["TF_CONFIG"] = json.dumps({
    "cluster": {"worker": ["localhost:2222", "192.0.2.1:2223"]},
    "task": {"type": "worker", "index": 0},
})
command = [sys.executable, "-m", "tfbert.train", "--model", "m", "--train", "t", "--out", "o"]
with subprocess.Popen(command) as worker:
    while worker.poll() is None and not can_connect("127.0.0.1"):
        time.sleep(0.1)
    time.sleep(1)
    print(json.dumps({source: can_connect(source) for source in ["127.0.0.1", *sources]}))
    worker.kill()
"""


def test_only_the_cluster_and_given_networks_reach_a_workers_port(tmp_path):
    expected = {
        "192.0.2.1": True,
        "192.0.2.2": False,
        "192.0.2.70": True,
        "2001:db8:1::5": True,
        "2001:db8:2::5": False,
    }
    unshare = ["unshare", "--map-root-user", "--net"]
    trial = f"{' '.join(unshare)} sh -c 'ip link set lo up && ip address add ::2 dev lo'"
    if subprocess.run(trial, shell=True, capture_output=True).returncode:
        pytest.skip("this needs network namespaces with IPv6, and the ip command")

    command = [*unshare, sys.executable, "-c", IN_A_NAMESPACE, *expected]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300)

    assert json.loads(result.stdout) == {"127.0.0.1": True} | expected, result.stderr
