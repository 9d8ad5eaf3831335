"""Stacks of any dimension with their calibration: channels, planes, windows and the sky."""
