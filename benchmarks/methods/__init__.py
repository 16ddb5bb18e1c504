"""The batch methods on public data. Each section is a module with `section(data) -> str`."""
