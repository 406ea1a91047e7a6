"""The campaign's second mode: many items at once, under the real `backline up`."""
