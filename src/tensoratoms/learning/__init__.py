"""The one online loop: state, schedule, step and stopping."""
