"""The pytest plugin. Every pytest run imports this package, so it imports nothing itself."""
