"""What every layer shares: tables, labels, errors, limits and array operations."""
