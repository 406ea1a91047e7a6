"""The web console's shared pages. They are server-rendered, with no build step."""
