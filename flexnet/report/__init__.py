"""Pictures, reports and dashboards."""
