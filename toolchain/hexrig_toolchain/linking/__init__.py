"""Links compiled pipelines into programs, skels and libraries for each system."""
