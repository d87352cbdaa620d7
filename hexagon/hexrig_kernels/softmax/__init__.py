"""Softmax from uint8 logits to uint8 probabilities, in 256ths."""
