"""What hexrig and the C runner say to each other: the job file and the report."""
