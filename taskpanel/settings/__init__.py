"""Settings: one frozen value, from the file, then the environment, then the flags."""
