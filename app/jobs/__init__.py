"""Who executes runs: this process on SQLite, or any worker through Procrastinate on PostgreSQL."""
