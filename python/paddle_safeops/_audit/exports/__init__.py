"""The audit of an exported model."""
