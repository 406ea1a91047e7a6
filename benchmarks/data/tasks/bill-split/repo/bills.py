def split(cents, people):
    """Return each person's share. A refund is a negative total."""
    return [int(cents / people)] * people
