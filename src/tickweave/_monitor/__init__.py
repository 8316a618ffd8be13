"""What a role shows its operator: metrics, probes and logs."""
