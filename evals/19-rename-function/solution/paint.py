from geometry import area


def litres(width, height):
    return area(width, height) / 10
