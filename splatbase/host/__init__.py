"""Nerfstudio's model, datamanager, pipeline and trainer, each repaired once."""
