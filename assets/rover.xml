<!-- A differential-drive base of the TurtleBot 2's class: 0.35 m wide, 6.3 kg, 0.5 m/s. -->
<mujoco model="rover">
  <option timestep="0.04" integrator="implicitfast"/>
  <default>
    <default class="wheel">
      <!-- The armature is the geared motor's rotor. A tyre touches at one point, so it is a ball. -->
      <joint axis="0 1 0" armature="0.004" actuatorfrcrange="-0.38 0.38"/>
      <geom type="sphere" size="0.038" mass="0.15" friction="1" priority="1" rgba="0.1 0.1 0.1 1"/>
    </default>
    <default class="caster">
      <geom type="sphere" size="0.015" mass="0.02" condim="1" priority="1"/>
    </default>
    <default class="stud">
      <geom type="sphere" size="0.02" mass="0.01" contype="0" conaffinity="0"/>
    </default>
  </default>
  <worldbody>
    <body name="base" pos="0 0 0.038">
      <freejoint name="base"/>
      <inertial pos="-0.025 0 0.025" mass="5.8" diaginertia="0.05 0.05 0.085"/>
      <geom name="shell" type="cylinder" size="0.175 0.045" pos="0 0 0.03" condim="1" priority="1"/>
      <geom name="rear_caster" class="caster" pos="-0.14 0 -0.023"/>
      <!-- 3 mm off the floor, so that the wheels keep their grip. -->
      <geom name="front_caster" class="caster" pos="0.14 0 -0.02"/>
      <site name="nose" type="box" size="0.045 0.018 0.003" pos="0.12 0 0.076" rgba="0.1 0.1 0.1 1"/>
      <body name="left_wheel" pos="0 0.115 0" childclass="wheel">
        <joint name="left_wheel"/>
        <geom name="left_tyre"/>
      </body>
      <body name="right_wheel" pos="0 -0.115 0" childclass="wheel">
        <joint name="right_wheel"/>
        <geom name="right_tyre"/>
      </body>
      <!-- A load rests on the three studs, in the tasks that have one. -->
      <body name="deck" pos="0 0 0.075">
        <geom name="post" type="cylinder" size="0.065 0.015" pos="0 0 0.015" mass="0.17" contype="0" conaffinity="0"/>
        <geom name="stud_0" class="stud" pos="0.045 0 0.03"/>
        <geom name="stud_1" class="stud" pos="-0.0225 0.039 0.03"/>
        <geom name="stud_2" class="stud" pos="-0.0225 -0.039 0.03"/>
      </body>
    </body>
  </worldbody>
</mujoco>
