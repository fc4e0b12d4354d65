"""Passes that bring channels to the last axis, and remove the transposes that this leaves."""

PASSES = {"convert-layout": "convert:ConvertLayout"}
