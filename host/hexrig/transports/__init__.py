"""A transport only puts, gets and runs."""
