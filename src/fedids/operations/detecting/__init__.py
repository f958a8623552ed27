"""The `detect` command: its options, and what it does with each batch of flows."""
