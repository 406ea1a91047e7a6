"""The two back ends that do a role's work, behind one interface."""
