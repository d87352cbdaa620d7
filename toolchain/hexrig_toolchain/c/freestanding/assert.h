// A failed assertion becomes an error of the pipeline, which then aborts.
#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
void halide_error(void *context, const char *message);
_Noreturn void abort(void);
#define HEXRIG_SPELT(line) #line
#define HEXRIG_LINE(line) HEXRIG_SPELT(line)
#define assert(condition) \
    ((condition) ? (void)0 : (halide_error(0, __FILE__ ":" HEXRIG_LINE(__LINE__) ": failed: " #condition), abort()))
#endif
#define static_assert _Static_assert
