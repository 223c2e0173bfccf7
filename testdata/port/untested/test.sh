set -e
cc -shared -fPIC add.c -o libadd.so
cc -shared -fPIC -I"$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')" ops.c -o ops.so
python -c 'import lib, numpy; assert lib.add(numpy.ones(2, "i4"), 2).tolist() == [3, 3]'
