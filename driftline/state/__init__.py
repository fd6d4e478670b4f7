"""Saved state: the archive, its durable schema, and the migration of earlier formats."""
