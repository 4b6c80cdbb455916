"""Reading tables, model files, and safe writing."""
