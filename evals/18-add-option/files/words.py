import argparse
from collections import Counter

parser = argparse.ArgumentParser()
parser.add_argument("file")
args = parser.parse_args()

counts = Counter(open(args.file).read().lower().split())
for word in sorted(counts):
    print(word, counts[word])
