"""Results read back: compared with each other, or written up as HTML, Markdown or CSV."""
