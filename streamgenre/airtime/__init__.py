"""What was on air: the ledger that records it, and the reports that show it."""
