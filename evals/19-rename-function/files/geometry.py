def calc(width, height):
    return width * height


def calc_border(width, height):
    return 2 * (width + height)
