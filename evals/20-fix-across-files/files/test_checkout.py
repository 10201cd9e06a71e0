from shop.cart import Cart
from shop.checkout import total

cart = Cart()
for name in ["tea", "mug", "tea"]:
    cart.add(name)
assert total(cart) == 2100, total(cart)
print("ok")
