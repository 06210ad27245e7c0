"""Self-contained HTML reports and exports: presentation only."""
