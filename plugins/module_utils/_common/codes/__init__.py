"""The catalogue of finding codes, a file per subject. docs/findings.md is generated from it."""
