"""`marl-robots deploy`. It parses its own options, as a robot lacks the other commands."""

import argparse
import gc
import sys
from collections.abc import Sequence
from pathlib import Path

from marl_robots.core.errors import UserError, mistakes_reported
from marl_robots.runtime.bundle import Bundle
from marl_robots.runtime.ros.settings import ros_name

ROS_ARGUMENTS = "--ros-args"


def deploy(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="marl-robots deploy",
        description="Run one robot's controller as a ROS 2 node. It starts disarmed.",
        epilog=f"All that follows {ROS_ARGUMENTS} goes to ROS, such as -p use_sim_time:=true.",
    )
    parser.add_argument("bundle", metavar="BUNDLE", help="A bundle, or a shipped controller.")
    parser.add_argument("--agent", required=True, metavar="NAME", help="Which robot this is.")
    parser.add_argument("--namespace", metavar="NAME", help="The default is the agent's name.")
    parser.add_argument("--params", type=Path, metavar="FILE", help="A ROS parameter file.")
    parser.add_argument("--record", type=Path, metavar="DIR", help="Write a rosbag2 there.")
    split = arguments.index(ROS_ARGUMENTS) if ROS_ARGUMENTS in arguments else len(arguments)
    options, for_ros = parser.parse_args(arguments[:split]), list(arguments[split:])
    if options.params is not None:
        if not options.params.is_file():
            raise UserError(f"The parameter file {options.params} does not exist. Check the path.")
        for_ros = [ROS_ARGUMENTS, "--params-file", str(options.params), "--", *for_ros]
    bundle = Bundle.load(options.bundle)
    # A launch file gives the name as it stands in the topics.
    named = {ros_name(each): each for each in bundle.graphs} | {
        each: each for each in bundle.graphs
    }
    agent = bundle.agent(named.get(options.agent, options.agent))[0].name

    from marl_robots.runtime.ros.graph import joined
    from marl_robots.runtime.ros.node import ControllerNode

    parts = options.namespace.split("/") if options.namespace else [agent]
    namespace = "/" + "/".join(ros_name(part) for part in parts if part)
    with joined("controller", namespace, for_ros, options.record) as member:
        node = ControllerNode(member, bundle, agent)
        # A full collection would then have little to look through, and so cannot delay a step.
        gc.collect()
        gc.freeze()
        node.run()


def main() -> None:
    """For an ament package's executable."""
    with mistakes_reported():
        deploy(sys.argv[1:])
