import sys

sys.path.append(".")
import geometry
import paint
from rooms import floor

assert geometry.area(2, 3) == 6 and geometry.calc_border(2, 3) == 10
assert paint.litres(4, 5) == 2
assert floor.areas([(1, 2), (3, 4)]) == [2, 12] and floor.skirting((1, 2)) == 6
print("solved")
