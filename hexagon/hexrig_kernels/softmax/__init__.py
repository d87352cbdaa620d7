"""Softmax of quantised logits. The workload gives bytes in 256ths, and a network chooses its own encoding."""
