"""The fields that each kind takes."""
