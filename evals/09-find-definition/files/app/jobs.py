from app.text.units import parse_duration


def delay(job):
    return parse_duration(job["wait"])
