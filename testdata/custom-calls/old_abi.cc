// A kernel with its own status function, built with the string ABI from before C++11.
#define _GLIBCXX_USE_CXX11_ABI 0
#include <optional>
#include <string>

extern "C" void old_abi(void*, const void**, std::optional<std::string>* status) { *status = "a failure of long ago"; }
