import os
import subprocess
import sys

text = os.environ["TMPDIR"] + "/text"
with open(text, "w") as file:
    file.write("pear fig Pear yam fig yam yam date")
for options, wanted in [
    ([], "date 1,fig 2,pear 2,yam 3"),
    (["--top", "2"], "yam 3,fig 2"),
    (["--top", "9"], "yam 3,fig 2,pear 2,date 1"),
]:
    printed = subprocess.check_output([sys.executable, "words.py", text, *options], text=True)
    assert ",".join(printed.splitlines()) == wanted, (options, printed)
