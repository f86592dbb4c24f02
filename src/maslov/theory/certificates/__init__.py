"""Which coalitions of sources decide a token, and a certificate of that which can be checked apart.

`certify` finds the coalitions and gives a `certification`. The `checker`, with `replay`, `claims` and `rejection`,
verifies one. The two sides have only `certificate`, the file's format, in common.
"""
