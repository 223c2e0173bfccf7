set -e
c++ -shared -fPIC -I"$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')" ops.cc -o ops.so
python -c 'import numpy, ramp; assert ramp.ramp(numpy.ones(3)).tolist() == [1, 2, 3]'
