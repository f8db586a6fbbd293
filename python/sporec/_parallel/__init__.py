"""The frontend's part in training on several ranks."""
