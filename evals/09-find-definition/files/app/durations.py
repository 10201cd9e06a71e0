def parse_duration_range(text):
    return text.split("-")
