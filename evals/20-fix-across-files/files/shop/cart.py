class Cart:
    def __init__(self):
        self.counts = {}

    def add(self, name, count=1):
        """Puts `count` more of an item in the cart."""
        self.counts[name] = count
