import sys

sys.path.append(".")
from pages import page, page_count

for total, size, count in [(11, 5, 3), (10, 5, 2), (0, 5, 0), (1, 9, 1), (7, 1, 7)]:
    assert page_count(total, size) == count, (total, size, page_count(total, size))
assert page([1, 2, 3, 4, 5], 2, 2) == [3, 4]
print("solved")
