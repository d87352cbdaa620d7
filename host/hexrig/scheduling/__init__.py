"""`hexrig schedule`: proposes schedules for an algorithm, measures them, and keeps the best."""
