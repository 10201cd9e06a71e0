def parse_duration(text):
    return int(text[:-1]) * {"s": 1, "m": 60}[text[-1]]
