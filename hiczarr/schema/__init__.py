"""The typed parameters and documents that a store records. Imports nothing heavy."""
