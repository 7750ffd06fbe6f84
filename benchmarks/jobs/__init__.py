"""One module of jobs for each family."""
