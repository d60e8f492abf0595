"""From a workload to the jobs that a board runs."""
