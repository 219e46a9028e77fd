"""FFTW plans, and the wisdom that makes them quick to build again."""

import pyfftw


def export_wisdom() -> bytes:
    """What FFTW has learnt about this machine, for `import_wisdom` in a later run."""
    return b"\0".join(pyfftw.export_wisdom())


def import_wisdom(wisdom: bytes) -> None:
    """Offer FFTW earlier wisdom. It ignores what is damaged or is from another build."""
    pyfftw.import_wisdom((*wisdom.split(b"\0"), b"", b"")[:3])
