<robot name="cart">
  <link name="base_link">
    <inertial>
      <origin xyz="-0.03 0 0"/><mass value="4"/>
      <inertia ixx="0.025" iyy="0.035" izz="0.05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0.02"/><geometry><box size="0.3 0.22 0.08"/></geometry></collision>
    <collision><origin xyz="-0.12 0 -0.03"/><geometry><sphere radius="0.02"/></geometry></collision>
    <collision><origin xyz="0.12 0 -0.028"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>
  <link name="left_wheel">
    <inertial><mass value="0.2"/><inertia ixx="2e-4" iyy="3e-4" izz="2e-4" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin rpy="1.5708 0 0"/><geometry><cylinder radius="0.05" length="0.03"/></geometry></collision>
  </link>
  <link name="right_wheel">
    <inertial><mass value="0.2"/><inertia ixx="2e-4" iyy="3e-4" izz="2e-4" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin rpy="1.5708 0 0"/><geometry><cylinder radius="0.05" length="0.03"/></geometry></collision>
  </link>
  <joint name="left" type="continuous">
    <parent link="base_link"/><child link="left_wheel"/>
    <origin xyz="0 0.13 0"/><axis xyz="0 1 0"/><limit effort="0.4" velocity="10"/>
  </joint>
  <joint name="right" type="continuous">
    <parent link="base_link"/><child link="right_wheel"/>
    <origin xyz="0 -0.13 0"/><axis xyz="0 1 0"/><limit effort="0.4" velocity="10"/>
  </joint>
</robot>
