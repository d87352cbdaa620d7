"""An algorithm and a few choices give a new generator, which computes the same values with a schedule for HVX."""

SCHEDULE_PREFIX = "schedule."  # of the arguments that hold the choices
