"""The console: items as the people who wait on them see them. Server-rendered, with no build."""
