"""From samples to verdicts, and the formats that CI systems read."""
