from geometry import calc


def litres(width, height):
    return calc(width, height) / 10
