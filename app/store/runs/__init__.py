"""Runs, with their claims, progress and problems."""
