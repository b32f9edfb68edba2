"""What each extension gains over a plain agent that is tuned as much."""
