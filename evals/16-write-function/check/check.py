import sys

sys.path.append(".")
from text import shout, slugify

cases = {"Hello, World!": "hello-world", " a--B_c 42 ": "a-b-c-42", "Café noir": "caf-noir", "?": ""}
for title, slug in cases.items():
    assert slugify(title) == slug, (title, slugify(title))
assert shout("hi") == "HI!"
print("solved")
