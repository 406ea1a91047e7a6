"""The rules that decide what a test run proves, and whether a change weakened the tests."""
