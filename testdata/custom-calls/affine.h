// The attributes of the typed kernel `affine_v4`, which has one of each kind.
#include <cmath>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

inline auto BindAffine() {
  return ffi::Ffi::Bind()
      .Arg<ffi::BufferR1<ffi::F32>>()
      .Ret<ffi::BufferR1<ffi::F32>>()
      .Attr<float>("scale")
      .Attr<ffi::Span<const int64_t>>("shifts")
      .Attr<std::string_view>("word")
      .Attr<ffi::Dictionary>("more");
}

inline ffi::Error CheckAffine(std::string_view word, ffi::Dictionary more) {
  if (word != std::string_view("a\0\"?" "?/", 6)) return ffi::Error::InvalidArgument("out of luck");
  bool intact = *more.get<bool>("flag") && *more.get<uint8_t>("byte") == 200 && std::isinf(*more.get<double>("far"));
  return intact ? ffi::Error::Success() : ffi::Error::InvalidArgument("the dictionary changed");
}
