"""Generator + target -> binary. Knows no device."""
