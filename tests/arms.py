"""A team with every kind of sensor and actuator, and a clock for its controllers."""

from pathlib import Path

ARM = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.01"/>
  <custom><numeric name="speed_limit:shoulder" data="2"/></custom>
  <worldbody>
    <body name="base" pos="0 0 0.1">
      <freejoint/><geom type="box" size="0.2 0.15 0.1" mass="8"/>
      <body name="upper" pos="0 0 0.2">
        <joint name="shoulder" range="-1 1" armature="0.1"/><geom size="0.05" pos="0.1 0 0"/>
        <body name="hand" pos="0.2 0 0">
          <joint name="wrist" range="-2 2" armature="0.1" damping="1"/><geom size="0.03"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="reach" joint="shoulder" kp="20" kv="2" ctrlrange="-1 1"/>
    <motor name="twirl" joint="wrist" gear="-3" ctrlrange="-1 0.5"/>
  </actuator>
</mujoco>
"""
EVERYTHING = {"heading": True, "velocity": True, "height": True}


def arms_env(folder):
    path = Path(folder) / "arm.xml"
    path.write_text(ARM)
    arm = {
        "model": str(path),
        "count": 3,
        "imu": True,
        "odometry": True,
        "force": ["hand"],
        "scan": {"rays": 4},
        "tracks": {"box": EVERYTHING | {"against": "flags", "reversible": True}, "flags": {}},
        "neighbours": EVERYTHING | {"slots": 3, "range": 2.0, "field_of_view": 220},
    }
    marker = {"shape": "cylinder", "size": [0.2, 0.01], "motion": "marker"}
    objects = {
        "box": {"size": [0.2, 0.3, 0.2], "start": [0, 0], "spread": [0.1, 0.1, 180]},
        "flags": marker | {"start": [[1, 0, 30], [-1, 1, 0]], "spread": [0.5, 0.5, 180]},
    }
    rules = path.with_name("rules.py")
    rules.write_text("def rewards(before, now):\n    return {'up': now.robots.upright}\n")
    env = {"robots": {"arm": arm}, "objects": objects, "rules": str(rules)}
    return env | {"control_period": 0.05, "max_episode_steps": 12}


def resting(controller):
    """Sound values for all that it needs."""
    return {name: float(name.endswith("orientation.w")) for name in controller.needs}


class Clock:
    now = 100.0

    def __call__(self):
        return self.now
