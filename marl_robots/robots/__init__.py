"""Users' robots: read from URDF or MJCF, repaired, given a drive, and put into a scene."""
