"""From a failed test or a report to a cause that two views agree on."""
