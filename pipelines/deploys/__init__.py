"""Blue/green deployments. The supervisor moves them; no model is ever asked."""
