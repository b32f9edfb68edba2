#!/bin/sh
# Trains with a new seed. The policy becomes the champion if it meets every requirement, and its
# return is no more than 2 below the champion's. Exit 3 means that the champion stays.
# Run it again on the same day, and it continues that day's run.
set -eu
cd "$(dirname "$0")"
exec @PYTHON@ -m rlpipe train --config-dir conf +exp=shop seed=null "run.dir=runs/nightly-$(date +%F)" \
    gate.baseline=models:/shop@champion gate.margin=2 publish.model_name=shop "$@"
