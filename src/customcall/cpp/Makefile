# Builds the trampolines. No XLA, CUDA or Python header is needed. Written by xlatool.
CXXFLAGS ?= -O2 -Wall -Wextra
SOURCES = trampolines.cc exports.cc $(wildcard spares.cc)

libtrampolines.so: $(SOURCES) $(wildcard *.h)
	$(CXX) -std=c++17 -fPIC -fvisibility=hidden $(CPPFLAGS) $(CXXFLAGS) -shared $(SOURCES) $(LDFLAGS) -o $@

.PHONY: clean
clean:
	rm -f libtrampolines.so
