"""Run folders: what an evaluation stores, and how it is read back."""
