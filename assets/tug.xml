<!-- A small warehouse tug: 0.5 m by 0.4 m, 16 kg, 0.3 m/s, and 40 N of push. -->
<mujoco model="tug">
  <option timestep="0.04" integrator="implicitfast"/>
  <worldbody>
    <body name="base" pos="0 0 0.06">
      <freejoint name="base"/>
      <inertial pos="-0.03 0 0.03" mass="15" diaginertia="0.22 0.33 0.5"/>
      <geom name="hull" type="box" size="0.25 0.2 0.07" pos="0 0 0.04" condim="1" priority="1"/>
      <geom name="rear_caster" size="0.025" pos="-0.2 0 -0.035" condim="1" priority="1"/>
      <geom name="front_caster" size="0.025" pos="0.2 0 -0.032" condim="1" priority="1"/>
      <site name="nose" type="box" size="0.02 0.15 0.003" pos="0.2 0 0.111" rgba="0.1 0.1 0.1 1"/>
      <body name="left_wheel" pos="0 0.135 0">
        <joint name="left_wheel" axis="0 1 0" armature="0.022" actuatorfrcrange="-1.2 1.2"/>
        <geom name="left_tyre" size="0.06" mass="0.5" friction="1" priority="1"/>
      </body>
      <body name="right_wheel" pos="0 -0.135 0">
        <joint name="right_wheel" axis="0 1 0" armature="0.022" actuatorfrcrange="-1.2 1.2"/>
        <geom name="right_tyre" size="0.06" mass="0.5" friction="1" priority="1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
