#!/usr/bin/env python3
number = 7
for _ in range(1000):
    number = (number * 48271 + 11) % 999983
print(f"ticket {number:x}")
