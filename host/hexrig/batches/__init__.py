"""Many runs at once: suites and searches, on local cores, pools of devices or a cluster."""
