"""What the pages of every kind share: rendering, forms, advice and diagrams."""
