"""A platform knows how a job is started and measured."""
