"""What limits paid work, for every pipeline: budgets and the provider's quota."""
