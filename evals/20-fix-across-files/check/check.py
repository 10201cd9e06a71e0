import sys

sys.path.append(".")
from shop.cart import Cart
from shop.checkout import total
from shop.money import to_cents

for text, cents in {"3": 300, "3.5": 350, "1.05": 105, "0.29": 29, "19.99": 1999}.items():
    assert to_cents(text) == cents, (text, to_cents(text))
cart = Cart()
for name, count in [("spoon", 2), ("tea", 1), ("spoon", 3)]:
    cart.add(name, count)
assert total(cart) == 975, total(cart)
assert total(Cart()) == 0
print("solved")
