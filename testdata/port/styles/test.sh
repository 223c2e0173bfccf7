cc -std=c99 -shared -fPIC -I"$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')" ops.c -o ops.so
PYTHONPATH=. python -c '
import jax, numpy, styles
assert [float(each(numpy.float32(8))) for each in styles.functions] == [16, 16, 4, 16, 2]
try:
    styles.functions[2](numpy.float32(-1)).block_until_ready()
except (ValueError, jax.errors.JaxRuntimeError) as error:
    assert "it is negative" in str(error)
else:
    raise AssertionError'
