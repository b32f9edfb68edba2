#!/bin/sh
# Retrains, and promotes the policy if it is no worse than the champion.
# Start it in the project's folder, which holds .venv and mlflow.db.
# Exit 0: promoted. 3: the champion stays. 75: run this again today, and it continues.
exec .venv/bin/rlpipe train +exp=cartpole_ppo seed=null "run.dir=runs/nightly-$(date +%F)" \
    gate.baseline=models:/cartpole@champion gate.margin=10 gate.episodes=300 \
    publish.model_name=cartpole "$@"
