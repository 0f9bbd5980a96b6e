"""What the library raises and warns. Each message is one sentence that names the cause."""


class InputError(ValueError):
    """Data, an option or a saved fit cannot be used."""


class ModelError(ValueError):
    """A model or potential cannot be fitted as written."""


class DataWarning(UserWarning):
    """Something in the input was dropped or merged."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it converged."""
