def split(cents, people):
    """Return each person's share. A refund is a negative total."""
    share, left = divmod(cents, people)
    return [share + (number < left) for number in range(people)]
