"""A device is a site, where files go and commands run, and a platform for each target."""
