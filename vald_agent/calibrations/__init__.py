"""Thresholds shipped for the default models, written by `vald calibrate`."""
