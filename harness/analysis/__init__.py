"""From samples and answers to summaries, intervals, verdicts and scores."""
