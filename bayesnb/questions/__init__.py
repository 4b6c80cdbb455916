"""Questions to a fitted model, which are answered by predicting edited rows."""
