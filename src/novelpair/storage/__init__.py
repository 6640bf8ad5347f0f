"""Models and bundles on disk. docs/architecture.md describes the formats."""
