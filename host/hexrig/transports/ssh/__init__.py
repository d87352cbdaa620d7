"""The ssh transport. OpenSSH reads the user's settings, and paramiko makes the connection."""
