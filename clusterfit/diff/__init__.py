"""What differs between two blueprints, or between a blueprint and a running cluster."""
