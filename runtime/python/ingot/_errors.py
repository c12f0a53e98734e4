"""What the package raises."""


class Error(Exception):
    """The base of ingot's errors."""

    __module__ = "ingot"


class BuildError(Error):
    """A model did not compile. The text is that of `ingot build`."""

    __module__ = "ingot"


class LoadError(Error):
    """A folder has no build that this process can run."""

    __module__ = "ingot"


class InputError(Error, ValueError):
    """A name, a type or a shape is not the model's, so nothing ran."""

    __module__ = "ingot"


class RunError(Error, RuntimeError):
    """The model refused the inputs' values or sizes."""

    __module__ = "ingot"
