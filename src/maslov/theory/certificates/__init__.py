"""Which coalitions of sources decide a token, and a certificate of that which can be checked apart."""
