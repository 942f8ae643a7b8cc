#!/usr/bin/env bash
# The paper's base model on WMT14 English to German. This has not been run in full.
#   recipes/wmt14_base.sh --data DATA [PROCESSES]
# DATA/wmt14 holds train.en and train.de (4.5 million pairs) and newstest2013.en and .de.
set -euo pipefail
[[ $# -ge 2 && $1 == --data ]] || { echo "Usage: $0 --data DATA [PROCESSES]" >&2; exit 2; }
data=$2/wmt14
processes=${3:-8}
(( 8 % processes == 0 )) || { echo "PROCESSES is 1, 2, 4 or 8." >&2; exit 2; }

# Eight batches make an update, however many GPUs share them.
torchrun --nproc-per-node "$processes" -m glassformer train "$data/train.en" "$data/train.de" \
    --valid "$data/newstest2013.en" --valid-target "$data/newstest2013.de" -o runs/wmt14-base \
    --preset base --steps 100000 --config "$(dirname "$0")/wmt14_base.toml" \
    --set accumulate=$((8 / processes))

glassformer translate -i "$2/newstest2014/test.en" -m runs/wmt14-base --no-split \
    --beam 4 --length-penalty 0.6 | sacrebleu "$2/newstest2014/test.de"
