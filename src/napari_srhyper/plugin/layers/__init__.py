"""From layers to a run and back to layers, and ways to compare them. Nothing here needs Qt."""
