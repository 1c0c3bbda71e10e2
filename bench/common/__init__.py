"""What every part uses: errors, files, progress, randomness, hardware and the metrics' names."""
