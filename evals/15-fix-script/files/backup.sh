#!/bin/sh
if [ ! -f $1 ]; then
  echo "no such file: $1" >&2
  exit 1
fi
cp $1 $1.bak
