"""What solvers and backends share: the problem, its penalty and its data."""
