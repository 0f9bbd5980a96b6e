"""The exact posterior by Pyro's No-U-Turn sampler."""
