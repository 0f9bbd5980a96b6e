"""The posterior mode by EM. `stepper` holds the step."""
