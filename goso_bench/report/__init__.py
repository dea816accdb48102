"""Pages that show a result or a split."""
