"""`rlpipe import-zoo`: an entry of RL Zoo's hyperparameter files, as an experiment."""
