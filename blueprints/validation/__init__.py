"""How a declaration is checked: its base class, its faults and the forms of names."""
