// What kernels and hosts find by name. Written by xlatool.
#include "from_legacy.h"

extern "C" {

// Kernels may import these two, and neither jaxlib nor a PJRT plugin exports them.
XLATOOL_EXPORT void XlaCustomCallStatusSetFailure(XlaCustomCallStatus* status, const char* message, size_t size) {
  status->message = std::string(message, strnlen(message, size));
}

XLATOOL_EXPORT void XlaCustomCallStatusSetSuccess(XlaCustomCallStatus* status) { status->message.reset(); }

void XlatoolSetHostNestsTuples(bool nests) { xlatool::host_nests_tuples = nests; }

void XlatoolSetHostUsesLibcxx(bool uses) { xlatool::host_uses_libcxx = uses; }

}  // extern "C"
