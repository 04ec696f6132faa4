"""The speed chapter's measurements: one harness, the work that it times, and the baselines."""
