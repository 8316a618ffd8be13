"""TLS contexts from PEM files, with errors that name the file."""

import ssl

from .._errors import InputError


def serving_context(certificate: str, key: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # or OpenSSL would prompt for one
    except OSError as error:
        raise InputError(
            f"certificate {certificate} and key {key or certificate} must be a matching pair in "
            f"PEM, with no passphrase: {error.strerror}"
        ) from None
    return context


def trusting_context(ca: str | None) -> ssl.SSLContext:
    """Trusts `ca` alone, or with none the system's authorities."""
    try:
        return ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InputError(f"ca {ca} must hold certificates in PEM: {error.strerror}") from None
