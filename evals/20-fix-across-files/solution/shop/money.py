def to_cents(text):
    """A price such as "3", "3.5" or "3.50", in cents."""
    whole, _, fraction = text.partition(".")
    return int(whole) * 100 + int(fraction.ljust(2, "0"))
