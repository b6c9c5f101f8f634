"""One folder for each coding tool. Each translates its own files, and decides nothing else."""
