"""What goes inside a cluster on any cloud: tenants, schedulers and add-ons."""
