"""What each kind of item adds to its page."""
