/* Declarations for the generated glue. They must compile as C of any standard and as C++. */
struct xrun_call {
    unsigned long long id;
    void (*call)(void **args);
    const char *(*path)(void);
};

#ifdef __cplusplus
/* C++ converts neither void * to other pointers nor an integer to an enum. The prototype is checked separately. */
template <class From> struct xrun_converts {
    From value;
    explicit xrun_converts(From given) : value(given) {}
    template <class To> operator To() const { return (To)value; }
};
#define XRUN_PASS(type, value) xrun_converts<type>(value)
#define XRUN_EXPORT extern "C"
#define XRUN_TYPE_OF __decltype
#else
#define XRUN_PASS(type, value) (value)
#define XRUN_EXPORT
#define XRUN_TYPE_OF __typeof__
#endif
