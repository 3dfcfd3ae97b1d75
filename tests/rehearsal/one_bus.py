"""Two robots from an ament package on one bus, in simulated time, with data for only one.

It uses plain rclpy, and prints what it saw.
"""

import json
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

package = Path(sys.argv[1])
JOINTS = ["rooty", "bfoot", "ffoot", "fthigh", "rootx", "bthigh", "rootz", "bshin", "fshin", "tail"]
MAIN = "from marl_robots.runtime.ros.deploy import main; main()"
nodes = [
    subprocess.Popen(
        [
            *(sys.executable, "-c", MAIN, package / "bundle", "--agent", name),
            *("--params", package / f"config/{name}.yaml", "--ros-args"),
            *("-p", "use_sim_time:=true", "-p", "alone:=true", "-p", "safety.ramp:=0.0"),
        ]
    )
    for name in ("agent_0", "agent_1")
]
try:
    rclpy.init()
    node, seen = rclpy.create_node("test"), defaultdict(list)
    for topic in ("/agent_0/legs/commands", "/agent_1/commands"):
        node.create_subscription(
            Float64MultiArray, topic, lambda m, topic=topic: seen[topic].append(list(m.data)), 100
        )
    node.create_subscription(
        DiagnosticArray,
        "/diagnostics",
        lambda m: seen["diagnostics"].append(m.status[0].message),
        9,
    )
    clock = node.create_publisher(Clock, "/clock", 1)
    joints = node.create_publisher(JointState, "/agent_0/joint_states", 1)
    ticks, deadline = 0, time.monotonic() + 90

    def advance(until, sensing=True):
        """Each tick is a fifth of a period, however long the machine takes."""
        global ticks
        while not until():
            assert time.monotonic() < deadline, seen
            ticks += 1
            now = Clock()
            now.clock.sec, now.clock.nanosec = 1 + ticks // 100, ticks % 100 * 10**7
            clock.publish(now)
            if sensing:
                state = JointState(name=JOINTS, position=[0.1] * 10, velocity=[0.2] * 10)
                state.header.stamp = now.clock
                joints.publish(state)
            pause = time.monotonic() + 0.02
            while time.monotonic() < pause:
                rclpy.spin_once(node, timeout_sec=0.005)

    def call(service):
        client = node.create_client(Trigger, service)
        advance(client.service_is_ready)
        while True:
            # The way back may not be matched yet, and then the answer is lost.
            answer, patience = client.call_async(Trigger.Request()), ticks + 100
            advance(lambda answer=answer, patience=patience: answer.done() or ticks > patience)
            if answer.done():
                return answer.result().success, answer.result().message

    refusal = call("/agent_1/arm")
    advance(lambda: node.count_publishers("/agent_0/legs/commands"))
    early = len(seen["/agent_0/legs/commands"])
    while not call("/agent_0/arm")[0]:
        pass
    advance(lambda: len(seen["/agent_0/legs/commands"]) >= 3)
    advance(lambda: any(x.startswith("stopped") for x in seen["diagnostics"]), sensing=False)
    advance(lambda: not any(seen["/agent_0/legs/commands"][-1]), sensing=False)
    print(json.dumps({"refusal": refusal, "early": early, **seen}))
finally:
    for each in nodes:
        each.terminate()
    for each in nodes:
        each.wait()
