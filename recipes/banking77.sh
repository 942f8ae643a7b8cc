#!/usr/bin/env bash
# Sort questions to a bank into 77 intents, with default settings. Validation is a part of train.csv.
#   recipes/banking77.sh --data DATA
set -euo pipefail
[[ $# == 2 && $1 == --data ]] || { echo "Usage: $0 --data DATA" >&2; exit 2; }

glassformer train "$2/banking77/train.csv" --task classify -o runs/banking77 --minutes 10 \
    --init sentence-transformers/all-MiniLM-L6-v2
glassformer evaluate "$2/banking77/test.csv" -m runs/banking77
