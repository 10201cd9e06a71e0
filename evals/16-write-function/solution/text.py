import re


def shout(text):
    return text.upper() + "!"


def slugify(title):
    """The runs of ASCII letters and digits in `title`, in lower case, joined by single hyphens."""
    return "-".join(re.findall("[A-Za-z0-9]+", title)).lower()
