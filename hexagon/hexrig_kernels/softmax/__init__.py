"""Softmax of quantised logits. The workload gives bytes in 256ths, and a network asks for the encoding that it needs."""
