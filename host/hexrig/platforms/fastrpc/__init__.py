"""The platforms that reach a DSP through FastRPC, whether it is real or simulated."""
