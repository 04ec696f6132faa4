"""What the chapters on your own scans are made of."""
