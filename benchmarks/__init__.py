"""The measurements in docs/results.md (`make results`) and docs/performance.md (`make bench`)."""
