# Builds the trampolines. No XLA, CUDA or Python header is needed. Written by xlatool.
CXXFLAGS ?= -O2 -Wall -Wextra

libtrampolines.so: trampolines.cc exports.cc $(wildcard *.h)
	$(CXX) -std=c++17 -fPIC -fvisibility=hidden $(CPPFLAGS) $(CXXFLAGS) -shared trampolines.cc exports.cc $(LDFLAGS) -o $@

.PHONY: clean
clean:
	rm -f libtrampolines.so
