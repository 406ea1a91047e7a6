"""What the work uses: one folder or module per outside thing."""
