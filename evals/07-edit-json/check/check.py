import json
import os

wanted = json.load(open(os.environ["START_DIR"] + "/config.json"))
wanted["upload"]["retries"] = 5
found = json.load(open("config.json"))
assert found == wanted, found
