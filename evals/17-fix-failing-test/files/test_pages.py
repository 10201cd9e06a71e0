from pages import page, page_count

assert page([1, 2, 3], 2, 2) == [3]
assert page_count(11, 5) == 3
print("ok")
