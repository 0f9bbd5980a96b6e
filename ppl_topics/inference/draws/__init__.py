"""What every sampler shares: keeping draws, aligning their topics and judging convergence."""
