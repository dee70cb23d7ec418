"""From the activity of any module to orientation."""
