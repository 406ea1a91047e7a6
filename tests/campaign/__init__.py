"""The crash campaign: seeded faults at the named points, and the checks after them."""
