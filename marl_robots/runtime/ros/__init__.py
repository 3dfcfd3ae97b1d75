"""The controller as a ROS 2 node. Only `node` and `graph` need rclpy, and only `bags` rosbags."""
