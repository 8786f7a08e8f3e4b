"""The result folder: its files and their formats."""
