"""A site is where files go and commands run: this computer, or one that a transport reaches."""
