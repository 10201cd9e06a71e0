import argparse
from collections import Counter

parser = argparse.ArgumentParser()
parser.add_argument("file")
parser.add_argument("--top", type=int)
args = parser.parse_args()

counts = Counter(open(args.file).read().lower().split())
words = sorted(counts)
if args.top is not None:
    words = sorted(words, key=lambda word: -counts[word])[: args.top]
for word in words:
    print(word, counts[word])
