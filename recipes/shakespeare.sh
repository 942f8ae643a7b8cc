#!/usr/bin/env bash
# A character model of the size of nanoGPT's CPU example: 2,000 batches of 12 × 64 characters.
#   recipes/shakespeare.sh --data DATA
set -euo pipefail
[[ $# == 2 && $1 == --data ]] || { echo "Usage: $0 --data DATA" >&2; exit 2; }

glassformer train "$2/tinyshakespeare.txt" --task lm -o runs/shakespeare --steps 2000 \
    --set tokenizer=character --set max_length=64 --set batch_tokens=768
glassformer generate "ROMEO:" -m runs/shakespeare --max-tokens 300 --seed 1
