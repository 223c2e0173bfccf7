// An exception must not unwind into Rust. Here it ends the worker, with its message as the last words.
extern "C" void* xlatool_call_guarded(void* (*function)(void*), void* args) noexcept { return function(args); }
