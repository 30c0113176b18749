"""The record of every job and trial in a workspace. All commands read it, and MLflow mirrors it."""
