"""The generators for float32, and for the int8 layers that only networks have. They see arrays as they are stored."""
