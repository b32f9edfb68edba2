"""What is kept on disk: run and study folders, checkpoints, policy files and the journal."""
