"""The pieces of training: the problem, the row updates, the loop and the choice of settings."""
