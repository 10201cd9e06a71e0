import csv

from shop.money import to_cents


def total(cart):
    """What the cart costs, in cents."""
    with open("prices.csv") as file:
        prices = {name: to_cents(price) for name, price in csv.reader(file)}
    return sum(prices[name] * count for name, count in cart.counts.items())
