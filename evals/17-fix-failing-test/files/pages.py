def page_count(total, size):
    """How many pages of `size` items it takes to show `total` items."""
    return total // size


def page(items, number, size):
    """The items on a page. The first page is number 1."""
    return items[(number - 1) * size : number * size]
