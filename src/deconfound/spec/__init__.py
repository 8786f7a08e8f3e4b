"""The spec: its Pydantic models, and loading it with located errors."""
