"""What the commands show: reports, charts, notes and added columns."""
