/* The targets of this folder, for C and C++ hosts. Written by xlatool, format 1.
 *
 * For each target: load libtrampolines.so with RTLD_GLOBAL before any kernel
 * library, set `kernel->function`, and register `function` with XLA under `name`.
 */
#ifndef XLATOOL_TRAMPOLINES_H_
#define XLATOOL_TRAMPOLINES_H_

#include <stdbool.h>
#include <stddef.h>

#define XLATOOL_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { XLATOOL_CPU, XLATOOL_GPU } XlatoolPlatform;

typedef struct {
  const char* name;
  XlatoolPlatform platform;
  int api_version;     /* 1 to 4: the convention that the kernel was written for */
  bool flat_tuples;    /* takes the leaves of tuples, not nested pointer tables */
  bool command_buffer; /* safe to capture in a CUDA graph */
  const char* library; /* relative to this folder; null when not known */
  const char* symbol;  /* null for a kernel that comes from Python */
  void* function;      /* set by the host */
} XlatoolKernel;

typedef struct {
  const char* name; /* the custom call's target */
  int api_version;  /* 1 to 4: the convention that `function` is called in */
  void* function;   /* null when the kernel needs no trampoline: register the kernel itself */
  XlatoolKernel* kernel;
} XlatoolTarget;

/* The list ends with a target whose name is null. */
XLATOOL_EXPORT const XlatoolTarget* XlatoolTargets(void);

/* Says that the host passes tuples to legacy CPU targets as nested pointer tables,
 * as XLA did before its thunk runtime. The default is their leaves. */
XLATOOL_EXPORT void XlatoolSetHostNestsTuples(bool nests);

// For a host whose XlaCustomCallStatus is built on libc++, as jaxlib's is from 0.12 on.
XLATOOL_EXPORT void XlatoolSetHostUsesLibcxx(bool uses);

#ifdef __cplusplus
}
#endif
#endif
