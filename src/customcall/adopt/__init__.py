"""Makes an old library work on today's JAX: import this package before the library. Written by xlatool."""

from . import removed_names, typed_calls

# In this order, so that the old names lead to the registration that binds trampolines.
typed_calls.install()
removed_names.supply()
