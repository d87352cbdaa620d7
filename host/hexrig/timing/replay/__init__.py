"""The model of a core. Numba compiles it into a library, and only the process that does so imports these modules."""
