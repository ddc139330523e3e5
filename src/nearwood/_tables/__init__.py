"""What a column is: one reading of numbers, dates, categories and roles, for frames and files alike."""
