"""Test envbuilder against this machine's NVIDIA GPU, and write a record of it. docs/hardware.md says how."""
