import geometry


def areas(rooms):
    return list(map(geometry.area, *zip(*rooms)))


def skirting(room):
    return geometry.calc_border(*room)
