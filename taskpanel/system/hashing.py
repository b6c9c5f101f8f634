"""Hashes text for use as a name or a key."""

# `hashlib.blake2b` is this same class, but importing hashlib starts OpenSSL, which would cost
# `hook` 5% of its time and a panel 5% of its memory.
from _blake2 import blake2b


def digest(text: str, size: int) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).digest()
