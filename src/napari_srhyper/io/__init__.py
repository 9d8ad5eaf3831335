"""Files in and out: stacks, results, shift tables, PSFs and settings."""
