"""Facts about hardware, prices, job kinds and add-ons. No declaration is imported here."""
