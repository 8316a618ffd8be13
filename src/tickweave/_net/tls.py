"""TLS contexts from PEM files, with errors that name the file."""

import ssl

from .._errors import os_errors_at


def serving_context(certificate: str, key: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = f"certificate {certificate} and key {key or certificate}"
    with os_errors_at(f"{files} must be a matching pair in PEM, with no passphrase"):
        context.load_cert_chain(certificate, key, password="")  # or OpenSSL would prompt for one
    return context


def trusting_context(ca: str | None) -> ssl.SSLContext:
    """Trusts `ca` alone, or with none the system's authorities."""
    with os_errors_at(f"ca {ca} must hold certificates in PEM"):
        return ssl.create_default_context(cafile=ca)
