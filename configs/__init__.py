"""The presets, installed as `vpr.presets`."""
