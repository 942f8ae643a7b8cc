#!/usr/bin/env bash
# Default settings for eight epochs of Multi30k, scored on test 2016.
#   recipes/multi30k.sh --data DATA
set -euo pipefail
[[ $# == 2 && $1 == --data ]] || { echo "Usage: $0 --data DATA" >&2; exit 2; }
data=$2/multi30k

glassformer train "$data/train.en" "$data/train.de" -o runs/multi30k --epochs 8 \
    --valid "$data/val.en" --valid-target "$data/val.de"
glassformer evaluate "$data"/test_2016_flickr.{en,de} -m runs/multi30k
