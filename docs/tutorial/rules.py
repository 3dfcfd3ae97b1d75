def way_to_go(world):
    return (world["bay"].place - world["crate"].place).abs()


def gaps(world):
    return (world.robots.place - world["crate"].place).abs()


def rewards(before, now):
    return {
        "progress": way_to_go(before) - way_to_go(now),  # for the team
        "approach": gaps(before) - gaps(now),  # for each robot
    }


def success(now):
    return way_to_go(now) < 0.3
